// A Go program whose stacks are known. It runs the scenario that its argument names.
package main

import (
	"os"
	"runtime"
	"syscall"
	"time"
)

const cpuTime = 400 * time.Millisecond

var scenarios = map[string]func(){
	"plain":     outer,
	"goroutine": func() { inGoroutine(outer) },
	"deep":      func() { descend(200) },
	"clock":     readClock,
	"allocate":  allocate,
	"grow":      grow,
	"fault":     fault,
}

var (
	sum     uint64
	kept    []*int
	nowhere *uint64
)

func cpuUsed() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func hasTime() bool {
	return cpuUsed() < cpuTime
}

//go:noinline
func spin() {
	for i := uint64(0); i < 2000000; i++ {
		sum = sum*31 + i
	}
}

func inlined() {
	spin()
}

//go:noinline
func inner() {
	for hasTime() {
		inlined()
	}
}

//go:noinline
func outer() {
	inner()
}

//go:noinline
func runAndClose(work func(), done chan<- struct{}) {
	work()
	close(done)
}

//go:noinline
func inGoroutine(work func()) {
	done := make(chan struct{})
	go runAndClose(work, done)
	<-done
}

// Each frame takes a kibibyte.
//
//go:noinline
func descend(depth int) byte {
	var ballast [1024]byte
	ballast[depth] = byte(depth)
	if depth == 0 {
		inner()
		return 0
	}
	return descend(depth-1) + ballast[sum%1024]
}

// The vDSO is called on the system stack.
//
//go:noinline
func readClock() {
	for hasTime() {
		for i := 0; i < 10000; i++ {
			time.Now()
		}
	}
}

// Large objects and the collector's work come through systemstack.
//
//go:noinline
func allocate() {
	for hasTime() {
		for i := 0; i < 100; i++ {
			kept = make([]*int, 5000)
		}
	}
}

//go:noinline
func climb(depth int) int {
	if depth == 0 {
		return 0
	}
	return climb(depth-1) + 1
}

// Each new goroutine outgrows its stack, which morestack then has copied.
//
//go:noinline
func grow() {
	runtime.GOMAXPROCS(1)
	for hasTime() {
		inGoroutine(func() { climb(800) })
	}
}

//go:noinline
func rescue() {
	inner()
	_ = recover()
}

//go:noinline
func load() uint64 {
	return *nowhere
}

//go:noinline
func fault() {
	defer rescue()
	sum = load()
}

func main() {
	scenarios[os.Args[1]]()
}
