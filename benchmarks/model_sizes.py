"""What each input size of dinov2 buys."""

import importlib.util

from bench import Bench
from intarsia import recipes
from intarsia.evaluation.runs import Evaluation
from intarsia.v1.analysis_pb2 import Model
from intarsia.wiring import Services, Wiring

SIZES = (140, 168, 224)


def quality(bench: Bench):
    if not importlib.util.find_spec("torch"):
        yield "model sizes", "not run: install the `semantic` extra"
        return
    yield "input", "Wang mAP", "crossover", "MSRC image precision", "located"
    with Services(Wiring(bench.work)) as services:
        for size in SIZES:
            recipe = recipes.named()
            recipe.model.CopyFrom(
                services.get("descriptor").load_model(Model(name="dinov2", input_size=size))
            )
            wang, msrc = Evaluation(bench.wang, services), Evaluation(bench.data / "msrc", services)
            wang.by_classes(recipe, ["auto"], [10], 0, 0)
            msrc.by_pointing("dinov2", recipe, ["point"], ["horse", "mountain"])
            found = wang.results[0].measures[""] | msrc.results[0].measures[""]
            names = ("mAP", "crossover", "image precision", "located precision")
            yield f"{size} px", *(f"{found[name]:.3f}" for name in names)
