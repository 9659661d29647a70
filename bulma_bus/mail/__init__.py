"""Messages, threads and topics. docs/mail.md is their reference."""
