#!/bin/sh
case " $* " in *" --persistence-mode "*) touch /run/sandbox/persistence ;; esac
exec sleep infinity
