package main

import (
	"slices"
	"sync/atomic"
	"time"
)

func init() {
	workloads["sleep_batch"] = sleepBatch
	workloads["lateness"] = lateness
}

func latenessOfSleep(length time.Duration) time.Duration {
	start := time.Now()
	time.Sleep(length)
	return time.Since(start) - length
}

func sleepBatch(given parameters) {
	timeCold(given.size, func(count int) int {
		var slept atomic.Int64
		inGoroutines(count, func(int) {
			if latenessOfSleep(10*time.Millisecond) >= 0 {
				slept.Add(1)
			}
		})
		check(slept.Load() == int64(count), "every goroutine slept its full time")
		return count
	})
}

func lateness(given parameters) {
	delays := make([]time.Duration, given.argument*given.size)
	inGoroutines(given.argument, func(sleeper int) {
		for i := range given.size {
			delays[sleeper*given.size+i] = latenessOfSleep(time.Millisecond)
		}
	})
	slices.Sort(delays)
	check(delays[0] >= 0, "nothing wakes early")
	report("us", float64(delays[len(delays)/2])/1e3)
}
