package main

import (
	"sync"
	"sync/atomic"
)

func init() { workloads["park"] = park }

func park(given parameters) {
	var started, ended sync.WaitGroup
	var woken atomic.Int64
	release := make(chan struct{})
	started.Add(given.size)
	ended.Add(given.size)
	waiter := func() {
		started.Done()
		<-release
		woken.Add(1)
		ended.Done()
	}

	checkpoint("empty")
	for range given.size {
		go waiter()
	}
	started.Wait()
	checkpoint("parked")
	check(woken.Load() == 0, "the goroutines stayed parked")
	close(release)
	ended.Wait()
	checkpoint("ended")
}
