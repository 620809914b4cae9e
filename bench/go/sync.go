package main

import "sync"

func init() {
	workloads["ping_pong"] = pingPong
	workloads["channel"] = channel
	workloads["mutex"] = mutex
}

func pingPong(given parameters) {
	timeWarm(given.size, func(trips int) int {
		ping, pong := make(chan int), make(chan int)
		go func() {
			for ball := range ping {
				pong <- ball + 1
			}
		}()
		ball := 0
		for range trips {
			ping <- ball
			ball = <-pong
		}
		close(ping)
		check(ball == trips, "the partner returned every ball")
		return trips
	})
}

func channel(given parameters) {
	timeWarm(given.size, func(values int) int {
		queue := make(chan int, given.argument)
		go func() {
			inGoroutines(4, func(sender int) {
				for value := sender; value < values; value += 4 {
					queue <- value
				}
			})
			close(queue)
		}()
		sums := make([]int, 4)
		inGoroutines(4, func(receiver int) {
			sum := 0
			for value := range queue {
				sum += value
			}
			sums[receiver] = sum
		})
		check(sumOf(sums) == sumBelow(values), "every value arrived once")
		return values
	})
}

func mutex(given parameters) {
	timeWarm(given.size, func(increments int) int {
		each := increments/given.argument + 1
		var guard sync.Mutex
		counter := 0
		inGoroutines(given.argument, func(int) {
			for range each {
				guard.Lock()
				counter++
				guard.Unlock()
			}
		})
		check(counter == each*given.argument, "no increment was lost")
		return counter
	})
}
