"""Plain HTTP requests to a `t2f serve` process."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.serve import extract_pngs, request_faces


def get_default_guidance(server):
    return next(c["props"]["value"] for c in server.config["components"] if "Guidance" in c["props"].get("label", ""))


def test_twenty_concurrent_requests_get_their_own_faces(server, generated):
    def request_pngs(request):
        text, seed = request
        return extract_pngs(
            request_faces(server.client, text=text, seed=seed, guidance=get_default_guidance(server)).text
        )

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(request_pngs, generated)) == [[png] for png in generated.values()]
    assert len(set(generated.values())) == 20


def test_no_file_is_served_or_accepted(server):
    # Gradio would serve any file in its cache directory, which other programs share.
    private = server.directory / "gradio" / "private.txt"
    private.parent.mkdir(exist_ok=True)
    private.write_text("private")
    try:
        assert server.client.get(f"/gradio_api/file={private}").status_code == 404
        assert server.client.post("/gradio_api/upload", files={"files": b"x"}).status_code == 404
        as_file = {"path": str(private), "meta": {"_type": "gradio.FileData"}}
        assert request_faces(server.client, text=as_file).status_code == 400
    finally:
        private.unlink()
    assert server.client.post("/gradio_api/queue/join", json={"data": []}).status_code == 404
    assert "too long" in request_faces(server.client, text="长" * 400_000).text
    assert server.client.post("/faces", content=b"{").status_code == 400
    assert server.client.get("/").headers["Content-Security-Policy"].startswith("default-src 'self'")
