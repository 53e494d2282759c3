"""Asks the PyPI package MLRsearch, one line of JSON at a time on standard input.

A line with `trials` is a goal and the trials of one load. The answer is the load's class, and the loss behind its
conditional throughput. A line with `max_load` starts a search with the package's default goals for NDR and PDR. Each
load that it wants tried is printed, and the loss is read back; the last answer has the bounds.
"""

import json
import math
import sys
from types import SimpleNamespace
from typing import Any

from MLRsearch import AbstractMeasurer, Config, MeasurementResult, MultipleLossRatioSearch, SearchGoal
from MLRsearch.target_stat import TargetStat

CLASSES = {(True, True): "lower", (False, False): "upper", (True, False): "undecided"}
FRAMES = 1_000_000


def answer(value: Any) -> None:
    print(json.dumps(value), flush=True)


def classify(question: dict[str, Any]) -> dict[str, Any]:
    stat = TargetStat(target=SimpleNamespace(**question["goal"]))
    for duration, loss in question["trials"]:
        stat.add(MeasurementResult(duration, FRAMES / duration, offered_count=FRAMES, loss_count=round(loss * FRAMES)))
    return {"class": CLASSES[stat.estimates()], "conditional_loss": stat.pessimistic_loss_ratio}


class Asker(AbstractMeasurer):
    def measure(self, intended_duration: float, intended_load: float) -> MeasurementResult:
        answer({"load": intended_load, "duration": intended_duration})
        sent = int(intended_load * intended_duration)
        lost = math.ceil(sent * json.loads(sys.stdin.readline()))
        return MeasurementResult(intended_duration, intended_load, offered_count=sent, loss_count=lost)


def search(question: dict[str, Any]) -> dict[str, Any]:
    config = Config()
    config.goals = [SearchGoal(loss_ratio=0.0), SearchGoal(loss_ratio=0.005)]
    config.min_load = question["min_load"]
    config.max_load = question["max_load"]
    # Its warm-up trial would count against it.
    config.warmup_duration = 0.0
    found = MultipleLossRatioSearch(config).search(Asker(), debug=lambda _: None)
    return {"lower_bounds": [float(found[goal].relevant_lower_bound) for goal in config.goals]}


for line in iter(sys.stdin.readline, ""):
    question = json.loads(line)
    answer(classify(question) if "trials" in question else search(question))
