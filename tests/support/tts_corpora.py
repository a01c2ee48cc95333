"""Small trees in the TTS corpora's real layouts."""

from support.corpora import noise, write_audio

ENGLISH = ['"Hello," he said.', "It cost 12 dollars.", "A quiet—very quiet—day", "Who is there?", "Of the people"]
CHINESE = ["你好，世界。", "我用iPhone，很好。", "今天天气不错", "嗯，好的", "绿色的女儿"]


def _clip(path, number, rate):
    return write_audio(path, noise(rate + 1000 * number, number), rate)


def _write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def ljspeech(folder, count=5):
    top, texts = folder / "LJSpeech-1.1", [ENGLISH[number % 5] for number in range(count)]
    _write(top / "metadata.csv", (f"LJ001-{n:04d}|{t}|{t.replace('12', 'twelve')}" for n, t in enumerate(texts)))
    for number in range(count):
        _clip(top / f"wavs/LJ001-{number:04d}.wav", number, 22050)
    return top


def libritts(folder, name="LibriTTS"):
    top = folder / name
    _write(top / "SPEAKERS.txt", [";ID |SEX| SUBSET", "103  | F | train | 25 | A", "1034 | M | train | 25 | B | C"])
    for part, speaker in (("train-clean-100", 103), ("train-clean-100", 1034), ("dev-clean", 84)):
        chapter, ids = top / part / f"{speaker}/7", [f"{speaker}_7_00000{n}_000001" for n in range(2)]
        _write(
            chapter / f"{speaker}_7.trans.tsv", (f"{i}\t{t}\t{t.lower()}" for i, t in zip(ids, ENGLISH, strict=False))
        )
        _write(chapter / f"{speaker}_7.book.tsv", (f"{i}\ta b\ta b\ttrue\t1.0\t2.0\t{n}.5" for n, i in enumerate(ids)))
        (chapter / f"._{ids[0]}.wav").write_bytes(b"macOS")
        for number, utterance in enumerate(ids):
            _clip(chapter / f"{utterance}.wav", number, 24000)
    return top


def aishell(folder):
    top, lines = folder / "data_aishell", []
    for speaker, part in enumerate(("train", "train", "dev", "test")):
        for number in range(2):
            utterance = f"BAC009S000{speaker}W012{number}"
            _clip(top / f"wav/{part}/S000{speaker}/{utterance}.wav", number, 16000)
            lines.append(f"{utterance} 今天  天气 ａ 不错 ")
    _write(top / "transcript/aishell_transcript_v0.8.txt", lines[1:])
    return top


def baker(folder):
    top = folder / "BZNSYP"
    pairs = (f"{n:06d}\t{text[:2]}#1{text[2:]}#4\r\n\tni2 hao3\r" for n, text in enumerate(CHINESE, 1))
    _write(top / "ProsodyLabeling/000001-010000.txt", pairs)
    for number in range(1, 6):
        _clip(top / f"Wave/{number:06d}.wav", number, 48000)
    return top


def wenetspeech4tts(folder):
    top, tiers = folder / "WenetSpeech4TTS", ["Premium"] * 3 + ["Standard", "Basic"]
    paths = {f"X{n}_S0": f"{tier}/WenetSpeech4TTS_{tier}_0/wavs/X{n}_S0.wav" for n, tier in enumerate(tiers)}
    _write(top / "filelists/Basic_filelist.lst", (f"{name}\t../{path}" for name, path in paths.items()))
    for tier in set(tiers):
        _write(top / f"DNSMOS_P808Scores/{tier}_DNSMOS.lst", (f"{name}\t3.{n}" for n, name in enumerate(paths)))
    for number, (name, path) in enumerate(paths.items()):
        audio = _clip(top / path, number, 16000)
        _write(audio.parent.parent / f"txts/{name}.txt", [f"{name}\t{CHINESE[number]}", "[[0, 100], [100, 300]]"])
    return top
