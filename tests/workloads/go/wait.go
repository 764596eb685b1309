package main

import (
	"os"
	"syscall"
)

func init() {
	scenarios["wait"] = func() { inGoroutine(awaitInput) }
}

//go:noinline
func awaitInput() {
	os.Stdout.WriteString("ready 0\n")
	_, _ = syscall.Read(0, make([]byte, 1))
}
