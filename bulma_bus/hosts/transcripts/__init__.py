"""Reading the hosts' transcripts for prompts and token counts. Unknown fields and records are ignored."""
