// Goroutines that yield, grow their stacks, and are preempted in a loop without calls.
package main

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
)

var sum, stop int64

//go:noinline
func leftStep() { atomic.AddInt64(&sum, 1) }

//go:noinline
func rightStep() { atomic.AddInt64(&sum, 2) }

// Recurses, which moves the stack, and at the bottom takes turns with the others.
//
//go:noinline
func deep(n int, step func()) {
	if n > 0 {
		deep(n-1, step)
		return
	}
	for i := 0; i < 1000; i++ {
		step()
		runtime.Gosched()
	}
}

//go:noinline
func left(group *sync.WaitGroup) {
	deep(200, leftStep)
	group.Done()
}

//go:noinline
func right(group *sync.WaitGroup) {
	deep(100, rightStep)
	group.Done()
}

func main() {
	var group sync.WaitGroup
	for i := 0; i < 4; i++ {
		group.Add(2)
		go left(&group)
		go right(&group)
	}
	group.Wait()

	go func() {
		for atomic.LoadInt64(&stop) == 0 {
		}
	}()
	for i := 0; i < 20; i++ {
		runtime.GC()
	}
	atomic.StoreInt64(&stop, 1)
	fmt.Println(sum)
}
