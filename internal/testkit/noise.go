package testkit

import "math/rand/v2"

// Noise returns bytes that do not compress, the same in every run.
func Noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}
