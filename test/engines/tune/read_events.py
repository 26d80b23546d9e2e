"""Usage: read_events.py FOLDER. Prints what TensorBoard finds there, by run."""

import json
import sys

from google.protobuf.json_format import MessageToDict
from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer
from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG, parse_session_start_info_plugin_data

events = EventMultiplexer().AddRunsFromDirectory(sys.argv[1]).Reload()
runs = {}
for run, tags in events.Runs().items():
    start = parse_session_start_info_plugin_data(
        events.SummaryMetadata(run, SESSION_START_INFO_TAG).plugin_data.content
    )
    scalars = {
        tag: [[point.step, point.value] for point in events.Scalars(run, tag)] for tag in tags["scalars"]
    }
    runs[run] = {"hparams": MessageToDict(start)["hparams"], "scalars": scalars}
print(json.dumps(runs))
