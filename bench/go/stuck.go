package main

import (
	"sync/atomic"
	"time"
)

func init() { workloads["stuck"] = stuck }

func stuck(given parameters) {
	var computing atomic.Int64
	computing.Store(int64(given.workers))
	go func() {
		time.Sleep(5 * time.Millisecond)
		inGoroutines(given.workers, func(int) {
			for start := time.Now(); time.Since(start) < time.Duration(given.size)*time.Millisecond; {
			}
			computing.Add(-1)
		})
	}()
	worst := -time.Millisecond
	for last := time.Now(); computing.Load() > 0; {
		time.Sleep(time.Millisecond)
		now := time.Now()
		worst = max(worst, now.Sub(last)-time.Millisecond)
		last = now
	}
	check(worst >= 0, "the sleeper ran")
	report("ms", float64(worst)/1e6)
}
