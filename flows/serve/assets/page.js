// The page's behaviour. Gradio runs this once, after it has rendered the controls.
// All state is in the URL's fragment, which browsers never send to a server or a proxy.

const RETRY_DELAY_MS = 2000;
const RETRY_STATUSES = [502, 503, 504];
const MESSAGES = {
  drawing: "正在生成… Drawing…",
  retrying: "服务器没有响应，正在重试… The server is not answering; retrying…",
  failed: "服务器出错，详见其日志。 The server failed; see its log.",
  allKept: "人脸已全部保留，请取消一张或增加数量。 Every face is kept: release one, or ask for more.",
};

const result = document.querySelector("#result");
const error = document.querySelector("#error");
const progress = document.querySelector("#progress");
const inputs = {
  text: document.querySelector("#description textarea"),
  seed: document.querySelector("#seed input"),
  guidance: document.querySelector("#guidance input[type=number]"),
  n: document.querySelector("#n input[type=number]"),
};
const seedCount = Number(result.dataset.seedCount);
const defaultFields = readFields();

let keptSeeds = new Set();
let submittedFields = defaultFields;
let shownFields = null;
let pendingRequest = null; // the AbortController of the draw in progress

function readFields() {
  return Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.value]));
}

function writeField(name, value) {
  inputs[name].value = value;
  inputs[name].dispatchEvent(new Event("input", { bubbles: true })); // updates Gradio's copy of the value
}

// NaN is sent as null, which the server refuses by the field's name.
function parseNumber(text) {
  return text.trim() === "" ? NaN : Number(text);
}

function isSeed(value) {
  return Number.isInteger(value) && value >= 0 && value < seedCount;
}

function saveState() {
  const url = new URL(location.href);
  url.hash = new URLSearchParams({ ...submittedFields, kept: [...keptSeeds].join(" ") });
  history.replaceState(history.state, "", url);
}

function restoreState() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  for (const [name, input] of Object.entries(inputs)) {
    if (!input.disabled) writeField(name, parameters.get(name) ?? defaultFields[name]);
  }
  keptSeeds = new Set((parameters.get("kept") ?? "").split(" ").map(parseNumber).filter(isSeed));
  drawFaces(readFields());
}

// Resolves to the server's reply, and retries while the server is unreachable or busy. Rejects only when aborted.
async function requestFaces(fields, signal) {
  const body = JSON.stringify({
    text: fields.text,
    seed: parseNumber(fields.seed),
    guidance: parseNumber(fields.guidance),
    n: parseNumber(fields.n),
    kept: [...keptSeeds],
  });
  const headers = { "Content-Type": "application/json" };
  for (;;) {
    try {
      const response = await fetch("faces", { method: "POST", headers, body, signal });
      const content = await response.text();
      if (!RETRY_STATUSES.includes(response.status)) return { status: response.status, content };
    } catch {
      signal.throwIfAborted();
    }
    progress.textContent = MESSAGES.retrying;
    await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
  }
}

function setPendingRequest(controller) {
  pendingRequest?.abort();
  pendingRequest = controller;
  progress.textContent = controller ? MESSAGES.drawing : "";
  result.setAttribute("aria-busy", controller !== null);
}

// Replaces any draw in progress. Resolves to whether its faces were shown.
async function drawFaces(fields) {
  const controller = new AbortController();
  setPendingRequest(controller);
  submittedFields = fields;
  saveState();
  error.textContent = "";
  const reply = await requestFaces(fields, controller.signal).catch(() => null);
  if (controller.signal.aborted) return false;
  setPendingRequest(null);
  if (reply.status !== 200) {
    error.textContent = reply.status === 400 ? reply.content : MESSAGES.failed;
    submittedFields = shownFields ?? fields; // the URL goes on naming the faces that are shown
    saveState();
    return false;
  }
  shownFields = fields;
  result.innerHTML = reply.content;
  return true;
}

async function submitForm() {
  const fields = readFields();
  const isShown = await drawFaces(fields);
  const isEditing = JSON.stringify(readFields()) !== JSON.stringify(fields);
  if (isShown && !isEditing) revealFaces();
}

function revealFaces() {
  const firstFace = result.querySelector("figure");
  const { top, bottom } = firstFace.getBoundingClientRect();
  if (top >= 0 && bottom <= visualViewport.height) return;
  result.scrollIntoView({ block: "start" });
  firstFace.scrollIntoView({ block: "nearest" });
}

// Moves the seed past those that the fields ask for. An invalid field is left for the server to name.
function submitNextSeeds() {
  let seed = parseNumber(inputs.seed.value);
  const faceCount = parseNumber(inputs.n.value);
  if (isSeed(seed) && inputs.n.validity.valid && faceCount > 0) {
    if (keptSeeds.size >= faceCount) {
      error.textContent = MESSAGES.allKept;
      return;
    }
    for (let remaining = faceCount - keptSeeds.size; remaining > 0; seed = (seed + 1) % seedCount) {
      if (!keptSeeds.has(seed)) remaining -= 1;
    }
    writeField("seed", seed);
  }
  submitForm();
}

function toggleKeptSeed(button) {
  const seed = Number(button.value);
  if (!keptSeeds.delete(seed)) keptSeeds.add(seed);
  button.setAttribute("aria-pressed", keptSeeds.has(seed));
  saveState();
  if (pendingRequest) drawFaces(submittedFields); // its reply would lack this change
}

for (const input of Object.values(inputs)) {
  // An input method consumes the Enter that ends a composition: it causes a keydown event, but no keypress event.
  input.addEventListener("keypress", (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submitForm();
  });
}
for (const button of document.querySelectorAll("#examples button")) {
  button.addEventListener("click", () => {
    writeField("text", button.textContent.trim());
    submitForm();
  });
}
result.addEventListener("click", ({ target }) => {
  const button = target.closest("[aria-pressed]");
  if (button) toggleKeptSeed(button);
});
document.querySelector("#draw").addEventListener("click", submitForm);
document.querySelector("#redraw").addEventListener("click", submitNextSeeds);
window.addEventListener("hashchange", restoreState);
restoreState();
