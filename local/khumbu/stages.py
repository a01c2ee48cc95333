"""The names of khumbu's own stages, with their types, as in `self.earlier(stages.CODEC).codes`."""

from typing import TYPE_CHECKING

from khumbu.engine.info import StageName

if TYPE_CHECKING:
    from audit_transcripts import Audit
    from download_corpus import Download
    from export_data import ExportData
    from extract_codebooks import ExtractCodebooks
    from extract_codec import ExtractCodec
    from khumbu.features.stage import FbankStage
    from pack_student import PackStudent
    from prepare_tokens import Tokens
    from sample_teacher import SampleTeacher
    from train_quantizer import TrainQuantizer
    from train_student import TrainStudent

DOWNLOAD: "StageName[Download]" = StageName("download")
AUDIT: "StageName[Audit]" = StageName("audit")
FBANK: "StageName[FbankStage]" = StageName("fbank")
CODEC: "StageName[ExtractCodec]" = StageName("codec")
TOKENS: "StageName[Tokens]" = StageName("tokens")
TEACHER: "StageName[SampleTeacher]" = StageName("teacher")
QUANTIZER: "StageName[TrainQuantizer]" = StageName("quantizer")
CODEBOOKS: "StageName[ExtractCodebooks]" = StageName("codebooks")
EXPORT: "StageName[ExportData]" = StageName("export")
TRAIN: "StageName[TrainStudent]" = StageName("train")
PACK: "StageName[PackStudent]" = StageName("pack")
