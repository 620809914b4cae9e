package main

import "sync"

func init() {
	workloads["spawn_join"] = spawnJoin
	workloads["spawn_batch"] = spawnBatch
	workloads["skynet"] = skynet
}

func spawnJoin(given parameters) {
	timeWarm(given.size, func(count int) int {
		var group sync.WaitGroup
		next, sum := 0, 0
		child := func() { // One closure for all, so that a spawn allocates nothing.
			sum += next
			group.Done()
		}
		for ; next < count; next++ {
			group.Add(1)
			go child()
			group.Wait()
		}
		check(sum == sumBelow(count), "every goroutine ran once")
		return count
	})
}

func spawnBatch(given parameters) {
	timeCold(given.size, func(count int) int {
		results := make([]int, count)
		inGoroutines(count, func(i int) { results[i] = i })
		check(sumOf(results) == sumBelow(count), "every goroutine ran once")
		return count
	})
}

// A WaitGroup and an array are cheaper than the customary channel.
func sumTree(first, leaves int) int {
	if leaves == 1 {
		return first
	}
	step := (leaves + 9) / 10
	var children struct {
		sync.WaitGroup
		sums [10]int
	}
	count := (leaves + step - 1) / step
	children.Add(count)
	for i := range count {
		go func() {
			children.sums[i] = sumTree(first+i*step, min(step, leaves-i*step))
			children.Done()
		}()
	}
	children.Wait()
	return sumOf(children.sums[:])
}

func skynet(given parameters) {
	timeCold(given.size, func(leaves int) int {
		check(sumTree(0, leaves) == sumBelow(leaves), "the leaves add up")
		return leaves
	})
}
