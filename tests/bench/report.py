"""Turns the benchmark's figures into Markdown tables and a chart."""

import math

TURN, BURST, PACED = "A tool turn, in a run of 100", "A delta, in a burst", "A delta, 1 ms apart"
FIRST, MEMORY = "Import and first tool turn", "Resident memory"
IN_PROCESS = [
    ("A request", "request_us", "µs"),
    ("A turn of a long run", "long_us", "µs"),
    ("A delta, among 200 replies", "crowd_us", "µs"),
    (TURN, "turns_us", "µs"),
    (BURST, "burst_us", "µs"),
    (PACED, "paced_us", "µs"),
    (FIRST, "first_ms", "ms"),
    (MEMORY, "rss_mib", "MiB"),
]
OVER_RPC = [
    (TURN, "turn_of_100_cpu_us", "µs"),
    ("A tool turn, in a run of 1,000", "turn_of_1000_cpu_us", "µs"),
    (BURST, "delta_cpu_us", "µs"),
    ("Start", "start_cpu_ms", "ms"),
    (MEMORY, "idle_rss_mib", "MiB"),
    ("Abort, until answered", "abort_wall_us", "µs"),
]
# Each face of midrun: its figures, its peers, and its kinds of work.
FACES = {
    "Python": ("midrun-python", ["Pydantic AI", "OpenAI Agents", "Agno"], IN_PROCESS),
    "Node": ("midrun-node", ["pi-agent-core", "AI SDK"], IN_PROCESS),
    "Rust, over RPC": ("midrun-rust", ["Pi"], OVER_RPC),
}
SCALE = [
    ("10,000 idle sessions: memory of each", "{idle_kib:.1f} KiB"),
    ("10,000 idle sessions: added threads, descriptors", "{idle_threads}, {idle_descriptors}"),
    ("1,000 sessions streaming and steered: faults, CPU", "{streaming_faults}, {streaming_cpu_s:.1f} s"),
    ("A delta among 200 replies, read from `events()`", "{pulled_us:.0f} µs"),
    ("Memory after 20,000 and 100,000 closed sessions", "{churn_early_mib:.0f} → {churn_late_mib:.0f} MiB"),
    ("Memory at turns 2,000 and 10,000 of a run", "{marathon_mib[0]:.0f} → {marathon_mib[1]:.0f} MiB"),
    ("A queue operation at 100 and 1,000 messages", "{queue_us[0]:.0f} → {queue_us[1]:.0f} µs"),
    ("The same, with a listener", "{watched_queue_us[0]:.0f} → {watched_queue_us[1]:.0f} µs"),
    ("A message of 3 and 30 MiB", "{message_ms[0]:.0f} → {message_ms[1]:.0f} ms"),
    ("A reply of 20,000 and 200,000 deltas", "{reply_ms[0]:.0f} → {reply_ms[1]:.0f} ms"),
    *(
        (f"{job} of 30 MiB: wall time, longest stall of another session", f"{{{key}[0]:.0f}} ms, {{{key}[1]:.0f}} ms")
        for job, key in [
            ("An ASCII message", "ascii_stall_ms"),
            ("Another message", "message_stall_ms"),
            ("Compacting a history", "compaction_stall_ms"),
            ("Opening a file", "file_stall_ms"),
        ]
    ),
    (
        "Opening a session file: size, wall time, peak memory",
        "{file_mib:.0f} MiB, {open_s:.2f} s, {open_peak_mib:.0f} MiB",
    ),
    ("A steer, written to a file of 1 and 100 MiB", "{append_us[0]:.0f} → {append_us[1]:.0f} µs"),
]
STORE = [
    ("A tool turn: worker CPU, and LangGraph's", "{ours[cpu_ms]:.2f} ms, {theirs[cpu_ms]:.2f} ms"),
    ("A tool turn: wall time, and LangGraph's", "{ours[wall_ms]:.1f} ms, {theirs[wall_ms]:.1f} ms"),
    ("A steer from another worker, and a bare commit", "{steer_ms:.2f} ms, {bare_commit_ms:.2f} ms"),
    ("The latest of a remote watcher's deltas", "{delta_late_ms:.0f} ms"),
    ("A turn at 10,000 messages over one at 10: CPU, bytes", "{turn_cpu_growth:.1f}x, {turn_bytes_growth:.1f}x"),
    ("Opening a session of 10,000 messages", "{open_long_ms:.0f} ms"),
    ("At 100,000 sessions: opening one", "{open_many_ms:.1f} ms"),
    ("At 100,000 sessions: listing all, and one tenant's", "{list_many_ms:.1f} ms, {list_tenant_many_ms:.1f} ms"),
]


def comparisons(medians):
    """Each kind of work, against whichever peer did it best."""
    for face, (ours, peers, kinds) in FACES.items():
        for work, key, unit in kinds:
            theirs, peer = min((medians[peer][key], peer) for peer in peers)
            yield face, work, unit, medians[ours][key], peer, theirs, medians.get(f"bare {face}", {}).get(key)


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def table(head, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def peer_table(medians):
    rows = [
        [
            face,
            work,
            f"{number(ours)} {unit}",
            f"{number(theirs)} {unit} ({peer})",
            f"{number(theirs / ours)}x",
            f"{number(floor)} {unit}" if floor else "",
        ]
        for face, work, unit, ours, peer, theirs, floor in comparisons(medians)
    ]
    return table(["From", "Work", "midrun", "Best peer", "Ratio", "A bare socket"], rows)


def correction_table(medians):
    rows = [
        [name, f"{number(figures['correction_us'])} µs", f"{number(figures['gap_us'])} µs"]
        for name, figures in medians.items()
        if "correction_us" in figures
    ]
    return table(["Library", "From a correction to its request", "From a call to the next request"], rows)


def scale_table(hosts):
    def cell(pattern, figures):
        try:
            return pattern.format(**figures)
        except KeyError:
            return ""

    return table(
        ["Work", *hosts], [[work, *(cell(pattern, figures) for figures in hosts.values())] for work, pattern in SCALE]
    )


def feature_table(languages):
    def cell(times):
        return " → ".join(map(number, times))

    features = dict.fromkeys(feature for figures in languages.values() for feature in figures)
    rows = [[feature, *(cell(figures.get(feature, [])) for figures in languages.values())] for feature in features]
    return table(["Feature, and its smaller size", *languages], rows)


def store_table(figures):
    return table(["Work", "In Postgres"], [[work, pattern.format(**figures)] for work, pattern in STORE])


def chart(medians):
    """One bar for each ratio, on a logarithmic axis."""
    left, decade, pitch = 240, 165, 22
    colours = dict(zip(FACES, ["#3572a5", "#3c873a", "#b7410e"], strict=True))
    shapes, y, last_face = [], 40, None
    for face, work, _, ours, _, theirs, _ in comparisons(medians):
        if face != last_face:
            y += 10
            shapes.append(
                f'<text x="10" y="{y + 14}" font-weight="bold">{face}, against {", ".join(FACES[face][1])}</text>'
            )
            y, last_face = y + pitch, face
        width = max(1, decade * math.log10(theirs / ours))
        shapes.append(f'<text x="{left - 8}" y="{y + 14}" text-anchor="end">{work}</text>')
        shapes.append(f'<rect x="{left}" y="{y + 2}" width="{width:.0f}" height="16" fill="{colours[face]}"/>')
        shapes.append(f'<text x="{left + width + 6:.0f}" y="{y + 14}">{number(theirs / ours)}x</text>')
        y += pitch
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{y + 14}" style="font: 13px sans-serif">',
            '<rect width="100%" height="100%" fill="white"/>',
            '<text x="10" y="24" font-size="15">The best peer&apos;s cost over midrun&apos;s (logarithmic)</text>',
            *shapes,
            "</svg>\n",
        ]
    )
