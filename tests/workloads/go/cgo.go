package main

/*
#cgo CFLAGS: -O2 -fomit-frame-pointer

// Like much optimized C, it has another use for the frame pointer.
__attribute__((noinline)) void work_spin(void) {
	for (long i = 0; i < 2000000; i++)
#ifdef __x86_64__
		__asm__ volatile("xor %%ebp, %%ebp" : : : "rbp");
#else
		__asm__ volatile("");
#endif
}

__attribute__((noinline)) void work_in_c(void) {
	work_spin();
	__asm__ volatile(""); // no tail call
}
*/
import "C"

import "runtime"

//go:noinline
func callC() {
	for hasTime() {
		C.work_in_c()
	}
}

func init() {
	// The main thread is kept from other goroutines.
	runtime.LockOSThread()
	scenarios["cgo"] = callC
	scenarios["cgo-thread"] = func() { inGoroutine(callC) }
}
