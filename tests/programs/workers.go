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

//go:noinline
func deep(n int) int {
	if n == 0 {
		return 0
	}
	return deep(n-1) + 1
}

//go:noinline
func left(group *sync.WaitGroup) {
	for i := 0; i < 1000; i++ {
		leftStep()
		runtime.Gosched()
	}
	atomic.AddInt64(&sum, int64(deep(10000)))
	group.Done()
}

//go:noinline
func right(group *sync.WaitGroup) {
	for i := 0; i < 1000; i++ {
		rightStep()
		runtime.Gosched()
	}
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
