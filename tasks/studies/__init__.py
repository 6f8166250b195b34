"""The paper's costly experiments. Each has its own dvc.yaml and params.yaml, under `studies/NAME/` in a workspace.

A study's stages call `t2f stage NAME/STEP[@VARIANT]`, which runs `STEPS[STEP]` of the module NAME in this package.
"""

STUDIES = ("table1", "figure4", "table2", "table3")
# Further targets of `t2f run`, each with the study or stage that produces it.
ALIASES = {"figure3": "table1", "table4": "realism"}
