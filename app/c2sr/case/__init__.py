"""What the analyst has made of a trace: notes, findings, attempts, and a log of it all."""
