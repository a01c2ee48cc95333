"""The formats that trainers and editors read. A writer fills a folder from some utterances."""
