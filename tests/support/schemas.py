"""The published JSON Schemas that the models give: all but the contract's. Run as a module, it writes them."""

import json
from pathlib import Path

from pipeline.core.checkpoint import Checkpoint
from pipeline.core.evidence import Measurement, Rollout, Roster
from pipeline.core.lease import RecordState

FOLDER = Path(__file__).parents[2] / "schemas"
MODELS = {
    "checkpoint": Checkpoint,
    "rollout": Rollout,
    "roster": Roster,
    "record-state": RecordState,
    "measurement": Measurement,
}


def generated():
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {f"{name}.v1.json": dialect | model.model_json_schema() for name, model in MODELS.items()}


def published(name):
    return json.loads((FOLDER / name).read_text())


if __name__ == "__main__":
    for name, schema in generated().items():
        (FOLDER / name).write_text(json.dumps(schema, indent=2) + "\n")
