"""A first example for each of twenty popular packages over torch. Run it with a package's name.

The models have random weights, so nothing is downloaded.
"""

import sys

import torch
from torch import nn

EXAMPLES = {}


def example(function):
    EXAMPLES[function.__name__.replace("_", "-")] = function


def line_data():
    inputs = torch.linspace(-1, 1, 32)[:, None]
    return inputs, 3 * inputs


def tiny_gpt():
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"vocab_size": 50, "n_embd": 16, "n_layer": 1, "n_head": 2}
    return GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))


@example
def accelerate():
    from accelerate import Accelerator

    accelerator, model = Accelerator(cpu=True), nn.Linear(1, 1)
    model, optimiser = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.5))
    inputs, wanted = line_data()
    for _ in range(40):
        optimiser.zero_grad()
        accelerator.backward(nn.functional.mse_loss(model(inputs), wanted))
        optimiser.step()
    assert abs(model.weight.item() - 3) < 0.01


@example
def captum():
    from captum.attr import IntegratedGradients

    model, inputs = nn.Linear(3, 1), torch.rand(1, 3)
    shares = IntegratedGradients(model).attribute(inputs, target=0)
    assert torch.allclose(shares.float(), model.weight * inputs, atol=1e-5)


@example
def diffusers():
    from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel

    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
    unet = UNet2DModel(sample_size=8, block_out_channels=[32], layers_per_block=1, **blocks)
    (image,) = DDPMPipeline(unet, DDPMScheduler())(num_inference_steps=2).images
    assert image.size == (8, 8)


@example
def e3nn():
    from e3nn import o3

    product = o3.FullyConnectedTensorProduct("1o", "1o", "0e")
    a, b, turn = torch.randn(3), torch.randn(3), o3.rand_matrix()
    assert torch.allclose(product(a, b), product(turn @ a, turn @ b), atol=1e-4)


@example
def gpytorch():
    import gpytorch as gp

    class Model(gp.models.ExactGP):
        def forward(self, x):
            return gp.distributions.MultivariateNormal(torch.zeros(len(x)), self.kernel(x))

    inputs, wanted = line_data()
    model = Model(inputs, wanted[:, 0], gp.likelihoods.GaussianLikelihood())
    model.kernel = gp.kernels.RBFKernel()
    assert abs(model.eval()(torch.tensor([[0.5]])).mean.item() - 1.5) < 0.3


@example
def kornia():
    from kornia.filters import gaussian_blur2d

    image = torch.zeros(1, 1, 9, 9)
    image[..., 4, 4] = 1
    blurred = gaussian_blur2d(image, (3, 3), (1.0, 1.0))
    assert blurred.max() < 0.5 and abs(blurred.sum() - 1) < 1e-5


@example
def lightning():
    from lightning import LightningModule, Trainer

    class Line(LightningModule):
        def training_step(self, batch):
            return nn.functional.mse_loss(self.layer(batch[0]), batch[1])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.5)

    model = Line()
    model.layer = nn.Linear(1, 1)
    batches = torch.utils.data.DataLoader([line_data()] * 40, batch_size=None)
    Trainer(max_epochs=1, accelerator="cpu", barebones=True).fit(model, batches)
    assert abs(model.layer.weight.item() - 3) < 0.01


@example
def monai():
    from monai.losses import DiceLoss
    from monai.networks.nets import UNet

    volume = torch.rand(1, 1, 8, 8, 8)
    loss = DiceLoss(sigmoid=True)(UNet(3, 1, 1, (4, 8), (2,))(volume), volume.round())
    loss.backward()
    assert 0 < loss < 1


@example
def open_clip_torch():
    import open_clip
    from PIL import Image

    sizes = {"width": 64, "layers": 1}
    model = open_clip.CLIP(8, sizes | {"image_size": 32}, sizes | {"heads": 2})
    image = open_clip.image_transform(32, is_train=False)(Image.new("RGB", (40, 40), "red"))
    texts = model.encode_text(open_clip.tokenize(["a red square", "a dog"]))
    assert (model.encode_image(image[None]) @ texts.T).shape == (1, 2)


@example
def openai_whisper():
    import whisper

    model = whisper.Whisper(whisper.ModelDimensions(80, 1500, 16, 2, 1, 51865, 16, 16, 2, 1))
    nn.init.normal_(model.decoder.positional_embedding)
    mel = whisper.log_mel_spectrogram(whisper.pad_or_trim(torch.randn(16000)))
    options = whisper.DecodingOptions(language="en", fp16=False, sample_len=3)
    assert whisper.decode(model, mel, options).tokens


@example
def peft():
    from peft import LoraConfig, get_peft_model

    model = get_peft_model(tiny_gpt(), LoraConfig(task_type="CAUSAL_LM", fan_in_fan_out=True))
    tokens = torch.arange(8)[None]
    model(input_ids=tokens, labels=tokens).loss.backward()
    trained = [name for name, weight in model.named_parameters() if weight.grad is not None]
    assert trained and all("lora" in name for name in trained)


@example
def pyro_ppl():
    import pyro
    from pyro.distributions import Normal

    def model():
        mean = pyro.sample("mean", Normal(0.0, 10.0))
        pyro.sample("seen", Normal(mean, 1.0), obs=torch.tensor(2.0))

    guide = pyro.infer.autoguide.AutoDelta(model)
    search = pyro.infer.SVI(model, guide, pyro.optim.SGD({"lr": 0.5}), pyro.infer.Trace_ELBO())
    for _ in range(30):
        search.step()
    assert abs(guide()["mean"] - 2 / 1.01) < 0.01


@example
def segmentation_models_pytorch():
    from segmentation_models_pytorch import Unet

    model = Unet("resnet18", encoder_weights=None, classes=2).eval()
    assert model(torch.rand(1, 3, 32, 32)).shape == (1, 2, 32, 32)


@example
def sentence_transformers():
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "red", "blue"]
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained("bert")
    with open("bert/vocab.txt", "w") as file:
        file.write("\n".join(words))
    BertTokenizer.from_pretrained("bert").save_pretrained("bert")
    model = SentenceTransformer("./bert", device="cpu")
    vectors = model.encode(["red", "red", "blue"])
    alike = model.similarity(vectors, vectors)
    assert alike[0, 1] > 0.999 > alike[0, 2]


@example
def skorch():
    from skorch import NeuralNetRegressor

    inputs, wanted = (tensor.numpy() for tensor in line_data())
    net = NeuralNetRegressor(nn.Linear(1, 1), lr=0.5, max_epochs=40, train_split=None, verbose=0)
    assert net.fit(inputs, wanted).score(inputs, wanted) > 0.99


@example
def stable_baselines3():
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=1, device="cpu").learn(64)
    assert model.predict(model.get_env().reset())[0][0] in (0, 1)


@example
def timm():
    from PIL import Image
    from timm import create_model, data

    image = data.create_transform(32)(Image.new("RGB", (40, 40), "red"))
    assert create_model("resnet10t", num_classes=5).eval()(image[None]).shape == (1, 5)


@example
def torch_geometric():
    from torch_geometric.nn import GCNConv

    layer, nodes = GCNConv(2, 4), torch.rand(2, 2)
    mixed = layer(nodes, torch.tensor([[0, 1], [1, 0]]))
    assert torch.allclose(mixed[0], layer.lin(nodes.mean(0)), atol=1e-5)


@example
def transformers():
    tokens = tiny_gpt().generate(torch.arange(1, 4)[None], min_new_tokens=4, max_new_tokens=4)
    assert tokens.shape == (1, 7)


@example
def ultralytics():
    import numpy
    import torchvision  # noqa: F401 (with it loaded, its compiled nms is the one that is used)
    from ultralytics import YOLO

    image = numpy.zeros((64, 64, 3), "uint8")
    (result,) = YOLO("yolov8n.yaml")(image, imgsz=64, conf=1e-6, device="cpu")
    assert len(result.boxes) > 0


if __name__ == "__main__":
    torch.manual_seed(0)
    EXAMPLES[sys.argv[1]]()
