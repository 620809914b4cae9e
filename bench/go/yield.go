package main

import "runtime"

func init() { workloads["yield"] = yield }

func yield(given parameters) {
	timeWarm(given.size, func(yields int) int {
		each := yields/given.argument + 1
		counts := make([]int, given.argument)
		inGoroutines(len(counts), func(i int) {
			done := 0
			for ; done < each; done++ {
				runtime.Gosched()
			}
			counts[i] = done
		})
		check(sumOf(counts) == each*len(counts), "every goroutine made all its yields")
		return each * len(counts)
	})
}
