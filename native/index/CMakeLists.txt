# The index's loop over events.
c2sr_binding(_index index.h order.c calls.c known.c memos.c rules.c columns.c ranks.c)
