"""The generator's feature loss, and starting from another run's networks."""

import numpy as np
import pytest
import scipy.linalg
import timm
import torch
import torch.nn.functional as F

from t2f_core.errors import InputError
from t2f_core.metrics.fid import compute_frechet_distance
from t2f_core.pretrained.extractor import fold_batch_norm
from t2f_core.runtime.device import Runtime
from t2f_core.runtime.distributed import SINGLE_PROCESS
from t2f_core.stylegan.networks.discriminator import Discriminator
from t2f_core.stylegan.training.feature_loss import STEPS_PER_MAP, FeatureLoss, compute_transport_map
from t2f_core.stylegan.training.snapshot import load_snapshot
from t2f_core.stylegan.training.trainer import GanTrainer
from tests.support.trainers import GAN_CONFIG, make_generator, make_photos, make_sampler, make_trainer, train_steps

CPU = Runtime(torch.device("cpu"), torch.float32)


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


def make_gan_trainer(size=8, pretrained=False, snapshot=None, **overrides):
    network = make_generator(channels=(8,) * (size.bit_length() - 2))
    config = GAN_CONFIG.model_copy(update=overrides)
    return GanTrainer(network, make_photos(size), make_sampler(), config, CPU, None, pretrained, snapshot)


def test_transport_is_the_optimal_map_between_two_gaussians():
    source = torch.randn(5, 40).double().cov()
    target = torch.rand(5).double() + 0.1
    root = scipy.linalg.sqrtm(source.numpy())
    inverse = np.linalg.inv(root)
    expected = inverse @ scipy.linalg.sqrtm(root @ np.diag(target) @ root) @ inverse
    np.testing.assert_allclose(compute_transport_map(source, target), expected, atol=1e-8)


def test_the_feature_loss_alone_recovers_a_mean_and_a_covariance_from_small_batches():
    real = 0.2 + torch.randn(4000, 3) @ torch.tensor([[0.2, 0.1, 0], [0, 0.1, -0.1], [0, 0, 0.05]])
    loss = FeatureLoss(lambda x: x, real, SINGLE_PROCESS)
    network = torch.nn.Linear(3, 3)
    network.weight.data *= 0.1
    before = compute_frechet_distance(network(torch.randn(4000, 3)).detach(), real)
    optimizer = torch.optim.Adam(network.parameters())
    for step in range(4000):
        # The running covariance lags, so at a constant learning rate the weights oscillate around the optimum.
        optimizer.param_groups[0]["lr"] = 0.001 * min(1, 1000 / (step + 1)) ** 2
        optimizer.zero_grad()
        loss(network(torch.randn(16, 3))).backward()
        optimizer.step()
        if step % STEPS_PER_MAP == 0:
            loss.update_map()
    fake = network(torch.randn(4000, 3)).detach()
    assert compute_frechet_distance(fake, real) < before / 100
    assert fake.std(dim=0).tolist() == pytest.approx(real.std(dim=0).tolist(), rel=0.1)


def test_folding_batch_norm_changes_no_output():
    resnet = timm.create_model("resnet18", channels=(8, 8, 16, 16), layers=(1, 1, 1, 1), zero_init_last=False)
    images = torch.randn(4, 3, 32, 32)
    resnet(images)  # updates the running statistics
    expected = resnet.eval()(images)
    torch.testing.assert_close(fold_batch_norm(resnet)(images), expected, atol=1e-4, rtol=0)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in resnet.modules())


def test_remove_blocks_inverts_add_blocks():
    small = make_generator(channels=(8, 8, 8)).eval()
    z = torch.randn(2, 8)
    assert torch.equal(small.add_blocks((4, 4)).remove_blocks(16).eval()(z), small(z))


@pytest.mark.parametrize("size", [16, 32])
def test_a_larger_discriminator_initially_matches_its_source_on_downsampled_images(size):
    smaller = Discriminator(size, (8, 8, 8, 16))
    larger = Discriminator(2 * size, (8, 8, 8, 16))
    smaller.convs[0].bias.data.fill_(20)  # an added layer passes only positive values unchanged
    larger.copy_weights_from(smaller)
    images = torch.rand(4, 3, 2 * size, 2 * size) * 2 - 1
    torch.testing.assert_close(larger(images), smaller(F.avg_pool2d(images, 2)), atol=1e-3, rtol=0)


def test_the_discriminator_loads_from_a_resume_checkpoint(tmp_path):
    earlier = make_gan_trainer()
    train_steps(earlier, 2, tmp_path)
    (path,) = tmp_path.glob("*.pt")
    snapshot = load_snapshot(path, GAN_CONFIG)
    for size in (8, 16):
        assert torch.equal(
            make_gan_trainer(size, True, snapshot).discriminator.features, earlier.discriminator.features
        )
    text_path = tmp_path / "notes.txt"
    text_path.write_text("no checkpoint")
    for wrong_path in (text_path, tmp_path):
        with pytest.raises(InputError, match=wrong_path.name):
            load_snapshot(wrong_path, GAN_CONFIG)
    narrow_snapshot = load_snapshot(path, GAN_CONFIG.model_copy(update={"discriminator_channels": (4,)}))
    for size, mismatched in [(32, snapshot), (8, narrow_snapshot)]:
        with pytest.raises(InputError, match=r"generator\.discriminator"):
            make_gan_trainer(size, True, mismatched)


def test_a_snapshot_restores_the_discriminator_and_the_learning_rate_schedule(tmp_path):
    earlier = make_gan_trainer(16, discriminator_residual=True, discriminator_channels=(8, 4))
    earlier.augment.rate.fill_(0.25)
    path = tmp_path / "discriminator.safetensors"
    earlier.get_snapshot(1000).save(path)
    later = make_gan_trainer(16, True, load_snapshot(path, GAN_CONFIG))
    torch.testing.assert_close(later.discriminator.state_dict(), earlier.discriminator.state_dict())
    assert later.augment.rate == 0.25
    train_steps(later, 1)
    # 1,000 examples are 100 times decay_from_kimg.
    assert float(later.optimizers["generator"].param_groups[0]["lr"]) == pytest.approx(GAN_CONFIG.learning_rate / 10)
    assert later.get_snapshot(8).config.examples_seen == 1008
    larger = make_gan_trainer(32, True, load_snapshot(path, GAN_CONFIG))
    torch.testing.assert_close(
        larger.discriminator.convs[-1].state_dict(), earlier.discriminator.convs[-1].state_dict()
    )


def test_by_default_a_new_discriminator_leaves_a_pretrained_generator_intact():
    def measure_drift(pretrained):
        trainer = make_gan_trainer(pretrained=pretrained)
        before = trainer.average.synthesis.const.clone()
        train_steps(trainer, 5)
        return (trainer.generator.synthesis.const - before).norm().item()

    assert measure_drift(pretrained=True) < measure_drift(pretrained=False) / 1000


def test_the_feature_loss_starts_at_feature_from_kimg():
    _, records = train_steps(make_trainer("residual", CPU), 4)
    assert ["loss_features" in record for record in records] == [False, False, True, True]


def test_the_first_warm_up_step_updates_only_the_discriminator():
    trainer = make_gan_trainer(warm_up_kimg=1)
    before = {name: tensor.clone() for name, tensor in trainer.state_dict().items()}
    after, _ = train_steps(trainer, 1)
    changed = {name.partition(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert "discriminator" in changed and "generator" not in changed
