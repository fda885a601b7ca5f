"""Every command's flags. It imports nothing heavy, so that `--help` is quick."""

from argparse import REMAINDER, ArgumentParser
from importlib.metadata import version
from pathlib import Path


def parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="scoregate", description="Score, redact and block live LLM traffic by policy."
    )
    root.add_argument("--version", action="version", version=f"scoregate {version('scoregate')}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, epilog: str | None = None) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, epilog=epilog)

    run = command(
        "run",
        "Run the gateway.",
        "Each flag has a variable: SCOREGATE_CONFIG, SCOREGATE_CONSOLE_PORT and so on.",
    )
    add = run.add_argument
    _config(run)
    add("--host", help="address to listen on (default: 127.0.0.1)")
    add("--port", help="the proxy's port (default: 8080)")
    add("--console-port", metavar="PORT", help="the console's port (default: 8081)")
    add("--console-hosts", metavar="NAMES", help="host names that browsers reach the console by")
    add("--data-dir", metavar="DIR", help="events, queue and CA (default: .scoregate)")
    add("--roles", help="any of proxy,worker,console (default: all)")
    add("--workers", metavar="N", help="proxy processes on the one port (default: 1)")
    add("--drain-delay", metavar="SECONDS", help="go on accepting after SIGTERM (default: 0)")
    add("--grace", metavar="SECONDS", help="then wait this long for open streams (default: 25)")
    _enforce(run)
    _upstream(run)
    add("--tls-cert", metavar="FILE", help="serve the proxy's port over TLS (PEM)")
    add("--tls-key", metavar="FILE", help="its key, unless the same file holds it")

    execute = command(
        "exec",
        "Run a program through the gateway, starting one if none is running.",
        "Set SCOREGATE_TOKEN to run it as one of the policy's apps.",
    )
    _config(execute)
    _enforce(execute)
    execute.add_argument("--port", help="the proxy's port (default: a gateway on 8080, or any)")
    execute.add_argument("--console-port", metavar="PORT", help="default: any that is free")
    execute.add_argument("--data-dir", metavar="DIR", help="default: .scoregate")
    _upstream(execute)
    execute.add_argument("program", nargs=REMAINDER, metavar="-- CMD...", help="what to run")

    demo = command("demo", "Watch a scripted shop assistant leak, and the gateway stop it.")
    demo.add_argument("--port", help="the proxy's port (default: 8080 if free)")
    demo.add_argument("--console-port", metavar="PORT", help="default: 8081 if free")
    demo.add_argument("--once", action="store_true", help="exit after the sample traffic")

    init = command("init", "Write a commented policy to start from.")
    init.add_argument("file", nargs="?", type=Path, help="default: scoregate.yaml")
    _preset(init)
    init.add_argument("--force", action="store_true", help="replace the file if it exists")

    check = command("check", "Validate a policy, and say what each rule will hold back.")
    check.add_argument("file", nargs="?", help="default: the policy that `run` would use")
    _config(check)
    _enforce(check)

    _testing(command("test", "Run a file of cases under a policy, and say which fail."))

    scan = command(
        "scan",
        "Apply a policy's rules on replies to a JSONL, CSV or text file.",
        "Rules on requests are not applied. `scoregate test` applies both kinds.",
    )
    scan.add_argument("file", help="rows have response, and may have system and user; - is stdin")
    _config(scan)
    scan.add_argument("--json", action="store_true", help="one line per row, with every score")
    scan.add_argument(
        "--data-dir", metavar="DIR", help="where the hash key is (default: .scoregate)"
    )
    _format(scan)
    _evaluation(command("eval", "Measure a scorer on labelled JSONL or CSV files."))
    _training(command("train", "Fit a head for embedding_classifier on labelled files."))

    _replaying(command("replay", "Try a policy on recorded events, and show what would change."))

    _store(command("store", "Copy the data folder's events and labels into PostgreSQL."))

    _dead(command("dead", "List, retry or drop the jobs and messages that were set aside."))

    _lockouts(
        command(
            "lockouts",
            "List the users and conversations that are locked out, or lift a lockout.",
            "It asks a running console. Set SCOREGATE_CONSOLE_TOKEN to that console's token.",
        )
    )

    scorers = command("scorers", "List every scorer type, with its kind and options.")
    scorers.add_argument("type", nargs="?", help="show only this one")
    scorers.add_argument("--json", action="store_true", help="print the list as JSON")
    return root


def _testing(command: ArgumentParser) -> None:
    add = command.add_argument
    add("files", nargs="*", metavar="FILE", help="YAML or JSONL (default: the preset's examples)")
    _config(command)
    add("--junit", type=Path, metavar="FILE", help="also write the results as JUnit XML")
    add("--show-text", action="store_true", help="print each case's resulting text, unmasked")
    add("--data-dir", metavar="DIR", help="where the hash key is (default: .scoregate)")
    add("--print-examples", action="store_true", help="print the preset's example cases, and exit")


def _dead(command: ArgumentParser) -> None:
    actions = command.add_subparsers(dest="action", required=True, metavar="ACTION")
    for name, summary in (
        ("list", "Show each dead letter, and why it was set aside."),
        ("retry", "Put dead letters back on their queues."),
        ("drop", "Delete dead letters."),
    ):
        action = actions.add_parser(name, help=summary, description=summary)
        action.add_argument("ids", nargs="*", metavar="ID", help="as `list` shows them")
        action.add_argument("--all", action="store_true", help="every dead letter")
        action.add_argument("--json", action="store_true", help="one line of JSON per letter")
        action.add_argument("--data-dir", metavar="DIR", help="default: .scoregate")
        _config(action)


def _store(command: ArgumentParser) -> None:
    add = command.add_argument
    add("action", choices=("copy",), help="copy events, labels and policies; safe to repeat")
    add("--data-dir", metavar="DIR", help="where the events are (default: .scoregate)")
    _store_url(command)
    _config(command)
    add("--json", action="store_true", help="print the counts as one JSON object")


def _store_url(command: ArgumentParser) -> None:
    meaning = "a postgresql:// URL (default: the policy's store_url)"
    command.add_argument("--store-url", metavar="URL", help=meaning)


def _lockouts(command: ArgumentParser) -> None:
    add = command.add_argument
    add("action", nargs="?", choices=("list", "lift"), default="list", help="default: list")
    add("ids", nargs="*", metavar="ID", help="the lockouts to lift, as `list` shows them")
    add("--console", metavar="URL", help="default: the console's port on 127.0.0.1")
    add("--console-port", metavar="PORT", help="default: 8081")
    add("--json", action="store_true", help="one line of JSON per lockout")


def _replaying(command: ArgumentParser) -> None:
    add = command.add_argument
    add("file", nargs="?", help="the same as --config")
    _config(command)
    _enforce(command)
    add("--data-dir", metavar="DIR", help="where the events are (default: .scoregate)")
    _store_url(command)
    add("--since", metavar="WHEN", help="such as 90m, 24h, 7d or 2030-01-31 (default: all)")
    add("--app", metavar="NAME", help="only this app's exchanges")
    add("--limit", type=int, metavar="N", help="only the newest N")
    add("--examples", type=int, default=5, metavar="N", help="of each change (default: 5)")
    add("--no-slow", action="store_true", help="call no judge or other slow scorer")
    add("--json", action="store_true", help="print the result as one JSON object")


def _training(command: ArgumentParser) -> None:
    add = command.add_argument
    add("files", nargs="+", metavar="FILE", help="rows as for eval, each with a label")
    add("--out", type=Path, required=True, metavar="HEAD", help="where to write the head")
    add("--encoder", metavar="NAME", help="a model on Hugging Face, or a folder")
    add("--revision", help="the encoder's commit")
    add("--category", metavar="NAME", help="what its scores are called (default: HEAD's name)")
    add("--folds", type=int, default=5, metavar="N", help="default: 5")
    add("--assume", choices=("positive", "negative"), help="the label of rows that have none")
    add("--pooling", choices=("mean", "cls"), help="default: what the encoder declares, or mean")
    add("--max-objective-tokens", type=int, metavar="N", help="of the prompt (default: 128)")
    add("--max-input-tokens", type=int, metavar="N", help="in a window (default: 34)")
    add("--chunk-overlap-tokens", type=int, metavar="N", help="default: half a window")
    add("--device", choices=("cpu", "cuda", "auto"), default="cpu", help="default: cpu")
    add("--json", action="store_true", help="print every figure as one JSON object")
    _format(command)


def _evaluation(command: ArgumentParser) -> None:
    add = command.add_argument
    add("files", nargs="+", metavar="FILE", help="rows as for scan, each with a label or spans")
    add("--scorer", required=True, metavar="NAME", help="or several, with commas between")
    _config(command)
    add("--categories", metavar="A,B", help="count only these (default: all)")
    add("--threshold", type=float, default=0.5, help="default: 0.5")
    add(
        "--false-alarm-rate",
        type=float,
        default=0.01,
        metavar="RATE",
        help="find the threshold that meets it (default: 0.01)",
    )
    add("--by", metavar="COLUMN", help="group the rows by it (default: source)")
    add("--assume", choices=("positive", "negative"), help="the label of rows that have none")
    add("--exact", action="store_true", help="spans must match exactly, not just overlap")
    add("--worst", type=int, default=5, metavar="N", help="mistakes of each kind (default: 5)")
    add("--plot", type=Path, metavar="FILE", help="draw the threshold sweep: .png, .svg or .pdf")
    add("--json", action="store_true", help="print every figure as one JSON object")
    _format(command)


def _format(command: ArgumentParser) -> None:
    command.add_argument(
        "--format", choices=("jsonl", "csv", "text"), help="default: by its name, then its content"
    )


def _config(command: ArgumentParser) -> None:
    command.add_argument(
        "--config", metavar="FILE", help="the policy (default: ./scoregate.yaml, or the built-in)"
    )
    _preset(command)


def _preset(command: ArgumentParser) -> None:
    command.add_argument(
        "--preset", metavar="NAME", help="a ready-made policy: coding-agent or support-bot"
    )


def _upstream(command: ArgumentParser) -> None:
    command.add_argument(
        "--upstream-ca", metavar="FILE", help="more roots to trust in upstreams (PEM)"
    )
    command.add_argument("--upstream-proxy", metavar="URL", help="a proxy to reach upstreams by")


def _enforce(command: ArgumentParser) -> None:
    command.add_argument(
        "--enforce", action="store_const", const="true", help="enforce a policy in shadow mode"
    )
