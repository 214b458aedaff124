#!/usr/bin/env python3
"""Scores suggest_assignment on Firefox's bugs, with each component as a group. Usage: assignment.py SHARED

The newest bugs are asked about by their text, and all earlier ones are resolved incidents. SNOWGATE names the binary.
"""

import sys
from collections import Counter
from pathlib import Path
from statistics import mean

from search import lines, scorer

ASKED = 150
RESOLVED = {"state": "6", "close_code": "Solution provided", "close_notes": "Done"}


def main() -> None:
    shared = Path(sys.argv[1]).resolve()
    records = lines(shared / "data/bugs-firefox-ci/records.jsonl.gz")
    names = {record["sys_id"]: record["name"] for record in records if record["table"] == "cmdb_ci"}
    bugs = [record for record in records if record.get("cmdb_ci")]
    earlier, asked = bugs[:-ASKED], bugs[-ASKED:]
    rig = scorer(shared)
    sim, _, gateway = rig.stack(SNOWGATE_TOOLSETS="desk", SNOWGATE_RATE_LIMIT="0")
    rig.remove_demo_rows(sim)
    rig.insert(sim, [{"table": "sys_user_group", "sys_id": sys_id, "name": name} for sys_id, name in names.items()])
    rig.insert(sim, [bug | RESOLVED | {"assignment_group": bug["cmdb_ci"], "cmdb_ci": ""} for bug in earlier])
    right: dict[str, list[bool]] = {"strong": [], "weak": []}
    for bug in asked:
        vote = gateway.call("suggest_assignment", text=bug["short_description"]).value
        first = [group["name"] for group in vote["groups"][:1]]
        right[vote["evidence"]].append(first == [names[bug["cmdb_ci"]]])
    largest = Counter(bug["cmdb_ci"] for bug in earlier).most_common(1)[0][0]
    right["all"] = right["strong"] + right["weak"]
    right["the largest group"] = [bug["cmdb_ci"] == largest for bug in asked]
    print(len(names), "groups")
    for label, outcomes in right.items():
        print(f"{label} ({len(outcomes)}): right={mean(outcomes or [0]):.2f}")


if __name__ == "__main__":
    main()
