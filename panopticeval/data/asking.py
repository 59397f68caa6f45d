"""Ask once: try each answer to a question, to learn which further questions it leads to."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import (
    RULES,
    Finding,
    PanopticEvalError,
    Questions,
    Refused,
    Side,
    question_in,
)
from panopticeval.checks.remedies import Answer, Option, OtherPath, Placeholder, answers_in
from panopticeval.data.batches import read_image
from panopticeval.data.run import Run
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import DECLARED, Reading

_MOST_TRIALS, _SAMPLED = 16, 8
_WRONG_ANSWER = (rules.UNKNOWN_LABEL.code, rules.UNKNOWN_CATEGORY.code)
# Where only the user knows the value, any will do to see what is asked next.
_STAND_INS = {"things": "all", "stuff": "all", "category": "object"}

Opener = Callable[[Mapping[Side, Path], Reading, Run], Sequence[Dataset]]


@contextlib.contextmanager
def asking_once(open_again: Opener, paths: Mapping[Side, Path], reading: Reading) -> Iterator[None]:
    """Where the block asks a question, raise it with those that would follow, and all answers."""
    try:
        yield
    except Refused:
        raise
    except PanopticEvalError as error:
        if not _answers(error, reading):
            raise
        trials = _Trials(open_again)
        answers = trials.complete(error, paths, reading, ())
        raise Questions(list(trials.asked.values()), answers) from None


@dataclass
class _Trials:
    open_again: Opener
    asked: dict[object, PanopticEvalError] = field(default_factory=dict)
    count: int = 0

    def complete(
        self,
        question: PanopticEvalError,
        paths: Mapping[Side, Path],
        reading: Reading,
        settled: Answer,
    ) -> list[Answer]:
        """Each way to go on from the answers so far, through this question and all that follow."""
        self.asked.setdefault(question.remedies, question)
        completed: list[Answer] = []
        wrong: list[Answer] = []
        for answer in _answers(question, reading, settled):
            so_far, answered = settled + answer, _answered(answer, paths, reading)
            further = [] if answered is None else self._questions_after(*answered, so_far)
            if further is None:
                wrong.append(so_far)
            elif further and answered is not None:
                completed += self.complete(further[0], *answered, so_far)
            else:
                completed.append(so_far)
        return completed or wrong

    def _questions_after(
        self, paths: Mapping[Side, Path], reading: Reading, settled: Answer
    ) -> list[PanopticEvalError] | None:
        """None where the files speak against this reading."""
        self.count += 1
        if self.count > _MOST_TRIALS:
            return []
        run, errors = Run(workers=1), []
        try:
            for dataset in self.open_again(paths, reading, run):
                _read_some(dataset, run)
        except Refused as error:
            run.findings.extend(error.findings)
        except PanopticEvalError as error:
            errors.append(error)
        except OSError:
            return []
        errors += _questions_among(run.findings)
        questions = [error for error in errors if _answers(error, reading, settled)]
        is_wrong = any(finding.code in _WRONG_ANSWER for finding in run.findings)
        return None if is_wrong and not questions else questions


def _answers(error: PanopticEvalError, reading: Reading, settled: Answer = ()) -> list[Answer]:
    """Those that say how to read. To repeat the call, or take back an answer, would be a circle."""
    answered = {part.keyword for part in settled if isinstance(part, Option)}
    answers = []
    for answer in answers_in(error.remedies):
        options = {part.keyword: part.value for part in answer if isinstance(part, Option)}
        is_repeat = bool(options) and all(reading.options.get(k) == v for k, v in options.items())
        if options.keys() <= DECLARED.keys() - answered and not is_repeat:
            answers.append(answer)
    return answers


def _answered(
    answer: Answer, paths: Mapping[Side, Path], reading: Reading
) -> tuple[Mapping[Side, Path], Reading] | None:
    """None if it cannot be tried without the user's own value."""
    options = {}
    for part in answer:
        if isinstance(part, OtherPath):
            paths = {**paths, part.side: part.path}
        elif not isinstance(part.value, Placeholder):
            options[part.keyword] = part.value
        elif part.keyword in _STAND_INS:
            options[part.keyword] = _STAND_INS[part.keyword]
        else:
            return None
    return paths, replace(reading, found=None).with_options(**Reading.parse(options).options)


def _read_some(dataset: Dataset, run: Run) -> None:
    for at in range(0, len(dataset), len(dataset) // _SAMPLED + 1):
        with run.collecting():
            read_image(dataset, at)


def _questions_among(findings: list[Finding]) -> list[PanopticEvalError]:
    return [question_in(finding) for finding in findings if RULES[finding.code].is_question]
