"""The sentences that summarize an experiment's scores."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import mean
from typing import Any

from onmt_wr.evaluation.significance import DEGENERATE_BASELINE_VERDICT, DEGENERATE_VERDICT

WARMUP_VERDICT = "no verdict: ended in its warm-up"
_MAX_PAIR_FINDINGS = 4  # with more pairs, the verdict gives the mean over them


def _select_best_system(results: dict[str, dict[str, Any]]) -> str:
    """Return the system with the highest score. Degenerate output ranks below all other output."""
    return max(results, key=lambda name: (not results[name]["degenerate"], results[name]["mean"]))


def _describe_test(test: dict[str, Any], baseline: str) -> str:
    metric, results = next(iter(test["scores"].items()))
    prefix = f"on {test['pair']} {test['test']}"
    compared = {name: result for name, result in results.items() if result["p"] is not None}
    if not compared:
        warmup_names = [
            name for name, result in results.items() if result["verdict"] == WARMUP_VERDICT
        ]
        if warmup_names:
            names = " and ".join(warmup_names)
            return f"{prefix}, there is no verdict, since {names} ended inside the warm-up"
        best_name = _select_best_system(results)
        return f"{prefix}, {best_name} scores {results[best_name]['mean']:.1f} {metric}"

    best_name = _select_best_system(compared)
    result = compared[best_name]
    scores = f"{result['mean']:.1f} against {results[baseline]['mean']:.1f} {metric}"
    if result["verdict"] in (DEGENERATE_VERDICT, DEGENERATE_BASELINE_VERDICT):
        return f"{prefix}, there is no verdict between {best_name} and {baseline} ({scores})"
    subject = f"{best_name}, the best of the others," if len(compared) > 1 else best_name
    if result["verdict"] == "within noise":
        return f"{prefix}, {subject} and {baseline} are within noise of each other ({scores})"
    caveat = "; one seed, so another may differ" if result["p_seeds"] is None else ""
    verb = "beats" if result["gain"] > 0 else "loses to"
    return f"{prefix}, {subject} {verb} {baseline} ({scores}{caveat})"


def _describe_mean(tests: Sequence[dict[str, Any]]) -> str:
    metric = next(iter(tests[0]["scores"]))
    results_by_test = [test["scores"][metric] for test in tests]
    means = []
    for name in results_by_test[0]:
        if all(name in results for results in results_by_test):
            means.append(f"{name} {mean(results[name]['mean'] for results in results_by_test):.1f}")
    return f"mean {metric} over {len(tests)} pairs: {', '.join(means) or 'no system has them all'}"


def _list_score_warnings(tests: Sequence[dict[str, Any]]) -> list[str]:
    """Return sentences on degenerate output, and on test sets where copying scores as much."""
    degenerate_pairs_by_system = defaultdict(list)
    copy_findings = []
    for test in tests:
        metric, results = next(iter(test["scores"].items()))
        for name, result in results.items():
            if result["degenerate"]:
                degenerate_pairs_by_system[name].append(test["pair"])
        copy_score = test["source_copy"]["scores"][metric]
        lower_bounds = [result["mean"] - result["interval"] for result in results.values()]
        if copy_score > 0 and copy_score >= max(lower_bounds):
            copy_findings.append(f"{test['pair']} ({copy_score:.1f} {metric})")

    sentences = []
    if degenerate_pairs_by_system:
        listing = "; ".join(
            f"{name} on {', '.join(pairs)}" for name, pairs in degenerate_pairs_by_system.items()
        )
        sentences.append(f"Degenerate output: {listing}.")
    if copy_findings:
        sentences.append(
            f"No system is clearly above a copy of the source on {', '.join(copy_findings)}."
        )
    return sentences


def format_verdict(tests: Sequence[dict[str, Any]], baseline: str, statuses: Sequence[str]) -> str:
    """Summarize the first test set of each pair. `statuses` has the status of each cell."""
    first_tests: dict[str, dict[str, Any]] = {}
    for test in tests:
        first_tests.setdefault(test["pair"], test)
    if len(first_tests) > _MAX_PAIR_FINDINGS:
        findings = [_describe_mean(list(first_tests.values()))]
    else:
        findings = [_describe_test(test, baseline) for test in first_tests.values()]
    unfinished_count = sum(status != "done" for status in statuses)
    if unfinished_count:
        findings.append(f"{unfinished_count} of {len(statuses)} runs failed or have not finished")
    verdict = "; ".join(findings)
    warnings = _list_score_warnings(list(first_tests.values()))
    return " ".join([f"{verdict[0].upper()}{verdict[1:]}.", *warnings])
