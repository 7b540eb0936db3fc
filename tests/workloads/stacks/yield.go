// Spends a moment in the scheduler.
package main

import "runtime"

func main() {
	for i := 0; i < 1500000; i++ {
		runtime.Gosched()
	}
}
