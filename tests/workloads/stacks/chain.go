// Spends a moment in main -> outer -> hot.
package main

import "time"

var sink int

//go:noinline
func hot() {
	for i := 0; i < 1000000; i++ {
		sink += i
	}
}

//go:noinline
func outer() {
	hot()
	sink++
}

func main() {
	for start := time.Now(); time.Since(start) < 400*time.Millisecond; {
		outer()
	}
}
