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
        answers = trials.complete([error], paths, reading)
        raise Questions(list(trials.asked.values()), answers) from None


@dataclass
class _Trials:
    open_again: Opener
    asked: dict[object, PanopticEvalError] = field(default_factory=dict)
    count: int = 0

    def complete(
        self, questions: list[PanopticEvalError], paths: Mapping[Side, Path], reading: Reading
    ) -> list[Answer]:
        """Each way to answer the first of these questions, and all that follow from it."""
        for question in questions:
            self.asked.setdefault(question.remedies, question)
        completed: list[Answer] = []
        wrong: list[Answer] = []
        for answer in _answers(questions[0], reading):
            answered = _answered(answer, paths, reading)
            further = [] if answered is None else self._questions_after(*answered)
            if further is None:
                wrong.append(answer)
            elif further and answered is not None:
                completed += [answer + rest for rest in self.complete(further, *answered)]
            else:
                completed.append(answer)
        return completed or wrong

    def _questions_after(
        self, paths: Mapping[Side, Path], reading: Reading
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
        questions = [error for error in errors if _answers(error, reading)]
        is_wrong = any(finding.code in _WRONG_ANSWER for finding in run.findings)
        return None if is_wrong and not questions else questions


def _answers(error: PanopticEvalError, reading: Reading) -> list[Answer]:
    """Those that say how to read, and do not take back what was said: that would be a circle."""
    answers = []
    for answer in answers_in(error.remedies):
        keywords = {part.keyword for part in answer if isinstance(part, Option)}
        if keywords <= DECLARED.keys() and not keywords & reading.options.keys():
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
