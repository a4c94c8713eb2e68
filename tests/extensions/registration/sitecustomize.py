"""The registration of two new tasks.

In the engine these would be entries of `TASKS` in `labels/task_spec.py`. Python imports a module of this name as it
starts, so with this folder on PYTHONPATH the test's child processes know the tasks too.
"""

from dataclasses import replace

from lenscast.labels.task_spec import TASKS, AnswerKind, LabelKind, RecipeKind, TaskSpec

TASKS.add(
    "grade",
    TaskSpec(
        title="Grading",
        label=LabelKind.CLASS,
        answer=AnswerKind.VALUE,
        recipe=RecipeKind.LINEAR_PROBE,
        task_class="new_task:Grade",
        evaluator_class="new_task:GradeEvaluator",
    ),
)
TASKS.add("find-parts", replace(TASKS["detect"], title="Part finding", default_chain="Flip@0.5"))
