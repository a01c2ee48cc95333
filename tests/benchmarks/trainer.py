"""A CTC model fine-tuned by transformers' Trainer, with the settings of its guide to speech recognition."""

import time

import soundfile
import soxr
import torch
import transformers

GUIDE = {
    "per_device_train_batch_size": 8,
    "gradient_accumulation_steps": 2,
    "learning_rate": 1e-5,
    "warmup_steps": 500,
    "max_steps": 2000,
    "gradient_checkpointing": True,
    "train_sampling_strategy": "group_by_length",
}


def fine_tune(source, folder, train, test, wer, updates=None):
    """Prints the WER after each of three epochs, or with `updates` what an epoch takes, by their seconds of audio."""
    processor = transformers.AutoProcessor.from_pretrained(source)
    model = transformers.AutoModelForCTC.from_pretrained(source, ctc_loss_reduction="mean", dtype="float32")
    torch.nn.init.uniform_(model.base_model.masked_spec_embed)  # the checkpoint has none
    model.freeze_feature_encoder()  # which the guide leaves out, and which makes it faster

    def inputs(path):
        return processor(audio=soxr.resample(*soundfile.read(path, dtype="float32"), 16000), sampling_rate=16000)

    examples = [
        {"input_values": inputs(path).input_values[0], "labels": processor.tokenizer(text.upper()).input_ids}
        for path, text in train
    ]
    samples, marks = [], []

    def collate(batch):
        padded = processor.feature_extractor.pad([{"input_values": each["input_values"]} for each in batch])
        labels = [torch.tensor(each["labels"]) for each in batch]
        samples.append(sum(len(each["input_values"]) for each in batch))
        labels = torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100)
        return dict(padded.convert_to_tensors("pt")) | {"labels": labels}

    @torch.no_grad()
    def said(path):
        values = torch.tensor(inputs(path).input_values[0], device=model.device)
        return processor.tokenizer.decode(model(values[None]).logits[0].argmax(1).tolist())

    class Watch(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            marks.append(time.process_time())
            control.should_training_stop = len(marks) == updates

        def on_epoch_end(self, args, state, control, **_):
            if not updates:
                model.eval()
                print(f"epoch {state.epoch:.0f}: WER {wer((text, said(path)) for path, text in test):.2f}%", flush=True)
                control.should_training_stop = state.epoch > 2.5

    quiet = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True}
    arguments = transformers.TrainingArguments(folder, **GUIDE, **quiet)
    transformers.Trainer(model, arguments, collate, examples, processing_class=processor, callbacks=[Watch()]).train()
    if updates:  # the first is left out, with its start-up
        share = sum(samples[2 : 2 * updates]) / sum(len(each["input_values"]) for each in examples)
        print(f"an epoch takes {(marks[-1] - marks[0]) / share / 60:.1f} core-minutes")
