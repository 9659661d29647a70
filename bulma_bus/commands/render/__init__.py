"""Records as text. Whatever someone else wrote goes through `one_line` or `blockquote` on its way here."""
