"""Timed text as programs write it, from cues of a start, an end, a text and maybe a speaker."""

import json


def clock(seconds, mark=",", digits=3):
    return f"{int(seconds // 3600):02d}:{int(seconds // 60 % 60):02d}:{seconds % 60:0{digits + 3}.{digits}f}".replace(
        ".", mark
    )


def srt(cues):
    return "".join(f"{n}\n{clock(a)} --> {clock(b)}\n{text}\n\n" for n, (a, b, text, *_) in enumerate(cues, 1))


def vtt(cues):
    return "WEBVTT\n\n" + "".join(f"{clock(a, '.')} --> {clock(b, '.')}\n{text}\n\n" for a, b, text, *_ in cues)


def ass(cues):
    events = (
        f"Dialogue: 0,{clock(a, '.', 2)[1:]},{clock(b, '.', 2)[1:]},Default,,0,0,0,,{text}".replace("\n", r"\N")
        for a, b, text, *_ in cues
    )
    return "[Script Info]\nScriptType: v4.00+\n\n[Events]\n" + "\n".join(events)


def stm(cues):
    return "".join(f"talk 1 anna {a} {b} <o,f0,female> {' '.join(text.split())}\n" for a, b, text, *_ in cues)


def words_of(cues):
    """Each cue's words, evenly over its time."""
    return [
        (round(a + n * step, 4), round(a + (n + 1) * step, 4), word)
        for a, b, text, *_ in cues
        for step in [(b - a) / len(text.split())]
        for n, word in enumerate(text.split())
    ]


def ctm(cues):
    return "".join(f"talk 1 {a} {b - a:.4f} {word}\n" for a, b, word in words_of(cues))


def whisper_json(cues):
    return json.dumps({"segments": [{"start": a, "end": b, "text": f" {text}"} for a, b, text, *_ in cues]})


def textgrid(tiers):
    """In Praat's short form."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 100, "<exists>", len(tiers)]
    for name, cues in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, 100, len(cues)]
        lines += [each for a, b, text in cues for each in (a, b, '"{}"'.format(text.replace('"', '""')))]
    return "\n".join(map(str, lines))
