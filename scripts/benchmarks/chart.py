"""Draws docs/performance.png from the tables in docs/performance.md. Run it with scripts/peers python."""

from pathlib import Path

from matplotlib.figure import Figure

PAGE = Path(__file__).resolve().parents[2] / "docs" / "performance.md"
WORKS = [
    "bf16 to f32, 1 MiB reads",
    "bf16 to f32, 4 KiB reads",
    "bf16 to f32, np.fromfile",
    "q4_k to f32 arrays",
    "GPTQ, 4 bits to bf16",
    "packed/q8_0, through the mount",
    "packed/q4_k, through the mount",
    "export q4_k_m.gguf",
    "export bf16 safetensors from f32 shards",
    "export llama2c.bin",
    "check, 514 MB of bf16",
    "diff, 514 MB of bf16",
    "text/ of f32",
    "f32, Samba, 1 client",
    "f32, Ganesha, NFSv3, 1 client",
]


def main() -> None:
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in PAGE.read_text().splitlines()]
    chosen = [next(row for row in rows if row[:1] == [work]) for work in WORKS]
    ratios = [float(row[4].removesuffix("x")) for row in chosen]
    figure = Figure(figsize=(9, 6), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [f"{row[0]}\nagainst {row[2]}" for row in chosen],
        [ratio - 1 for ratio in ratios],
        left=1,
        color=["#2a6fb0" if ratio >= 1 else "#c8442f" for ratio in ratios],
    )
    axes.bar_label(bars, [f"{ratio:.2g}x" for ratio in ratios], padding=3)
    axes.set(xscale="log", xlim=(0.4, 1.6 * max(ratios)), xlabel="Speed, as a multiple of the peer's")
    axes.set_xticks([0.5, 1, 2, 5, 10, 20], ["0.5x", "1x", "2x", "5x", "10x", "20x"])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.tick_params(axis="y", labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.invert_yaxis()
    figure.savefig(PAGE.with_suffix(".png"), dpi=90)


if __name__ == "__main__":
    main()
