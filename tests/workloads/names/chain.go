// main calls outer, which calls hot. Each has a function inlined. No imports: they build slowly.
package main

var sink uint64

func mix(seed uint64) uint64 { return (seed^seed>>7)*6364136223846793005 + 1 }

//go:noinline
func hot(rounds uint64) uint64 {
	seed := rounds
	for ; rounds > 0; rounds-- {
		seed = mix(seed)
	}
	return seed
}

func wrapper() { sink += hot(1000000) }

//go:noinline
func outer() { wrapper() }

func main() {
	for i := 0; i < 200; i++ {
		outer()
	}
}
