"""What a Dataflow Flex Template launches: claim, submit the job, and exit without waiting.

Options that are not listed here go to Beam.
"""

import argparse
import sys

from abo_avalanche.publish import publish
from abo_core.errors import AboError, HeldError, cloud_errors
from abo_core.settings import load_settings
from abo_core.storage.control import read_control
from abo_core.storage.run_finder import named_run
from abo_core.stores import open_store


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name in ("home", "store", "retailer", "run", "max_data_age", "load_profile", "config"):
        parser.add_argument(f"--{name}")
    parser.add_argument("--force", choices=["true", "false"])  # a template passes only values
    parser.add_argument("--runner", default="DataflowRunner")
    given, for_beam = parser.parse_known_args(arguments)
    settings = load_settings(
        given.config,
        home=given.home,
        store=given.store,
        retailer=given.retailer,
        input__max_data_age=given.max_data_age,
        bigtable__load_profile=given.load_profile,
        publish__runner=given.runner,
        publish__beam_options=for_beam,
    )
    with cloud_errors("Google Cloud"), open_store(settings) as store:
        run = named_run(settings, given.run)
        is_live = read_control(store, settings.retailer).live.run.run_id == run.manifest.run_id
        if is_live and given.force != "true":  # it would push out the generation to roll back to
            raise HeldError(f"not published: run {run.manifest.run_id} is live already")
        generation = publish(run, store, settings, force=given.force == "true", wait=False)
    print(f"Submitted the load of run {run.manifest.run_id} as generation {generation}.")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except AboError as error:
        print(f"abo: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
