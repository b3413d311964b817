import os
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

os.environ.update(ORT_DISABLE_TELEMETRY="1", AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")


def main() -> None:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    every = [m.name for m in modules if not m.ispkg and m.name not in ("__main__", "harness")]
    if unknown := set(sys.argv[1:]) - set(every):
        sys.exit(f"No benchmark {', '.join(unknown)}. Choose from: {', '.join(every)}.")
    every.sort(key=lambda name: name == "commands")  # it ends with a table of its own
    print("| job | cartcast | peer | peer's | ratio | goal |\n|---|--:|---|--:|--:|---|")
    for name in sys.argv[1:] or every:
        for row in import_module(f"benchmarks.{name}").run():
            verdict = "met" if row.ratio >= (row.goal or 0) else "missed"
            goal = f"{row.goal:.2g}, {verdict}" if row.goal else ""
            print(
                f"| {row.job} | {row.ours:.4g} {row.unit} | {row.peer} "
                f"| {row.theirs:.4g} {row.unit} | {row.ratio:.2f} | {goal} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
