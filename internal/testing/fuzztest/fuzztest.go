// Package fuzztest runs one property in two ways. Plain `go test` checks it on a corpus and on mutations of that
// corpus, which come from a fixed seed and need no instrumentation. `go test -fuzz` runs a coverage-guided search.
package fuzztest

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
)

// Run is the body of a fuzz target. rounds is the number of mutated inputs in a plain test; -short uses a twentieth.
func Run[Input string | []byte](f *testing.F, rounds int, corpus []Input, property func(*testing.T, Input)) {
	f.Helper()
	if len(corpus) == 0 {
		f.Fatal("the corpus is empty")
	}
	if testing.Short() {
		rounds /= 20
	}
	originals := make([][]byte, len(corpus))
	for i, input := range corpus {
		originals[i] = []byte(input)
		f.Add(input)
	}
	if flag.Lookup("test.fuzz").Value.String() == "" {
		for _, mutant := range mutants(originals, rounds) {
			f.Add(Input(mutant))
		}
	}
	f.Fuzz(func(t *testing.T, input Input) {
		returned := false
		defer func() {
			if !returned || t.Failed() {
				t.Logf("input: %q", input)
			}
		}()
		property(t, input)
		returned = true
	})
}

// tokens are inputs that often break parsers: delimiters, invalid encodings and extreme numbers.
var tokens = []string{
	"\x00", "\n", "\r", "\r\n", "\t", " ", `"`, "'", `\`, ",", ";", ":", ".", "=", "-", "+", "*", "/", "%", "#",
	"[", "]", "{", "}", "(", ")", "${", "%{", "\ufeff", "é", "e\u0301", "\U0001F600", "\xff", "\x80", `\ud800`,
	"0", "1", "-1", "0.5", "1e9", "1e999", "1e-999", "NaN", "Inf", "null", "true", `""`, "[]", "{}",
	"4294967296", "9007199254740993", "9223372036854775807", "-9223372036854775808", "18446744073709551616",
	"\xff\xff\xff\xff\x0f", "\xff\xff\xff\xff\xff\xff\xff\xff\x7f",
}

func mutants(corpus [][]byte, n int) [][]byte {
	random := rand.New(rand.NewPCG(1, 1))
	result := make([][]byte, n)
	for i := range result {
		result[i] = corpus[i%len(corpus)]
		// Most mutants get only one change, so that they are valid enough to pass a parser's first check.
		for range 1 + max(0, random.IntN(6)-2) {
			result[i] = mutate(random, result[i], corpus[random.IntN(len(corpus))])
		}
	}
	return result
}

// mutate returns a copy of input with one range replaced.
func mutate(random *rand.Rand, input, donor []byte) []byte {
	from, to := randomRange(random, input)
	var replacement []byte
	switch random.IntN(8) {
	case 0: // delete
	case 1: // cut short
		to = len(input)
	case 2:
		replacement = slices.Repeat(input[from:to], 2+random.IntN(3))
	case 3:
		start, end := randomRange(random, donor)
		replacement = donor[start:end]
	case 4:
		to, replacement = min(from+1, len(input)), []byte{byte(random.UintN(256))}
	case 5: // a neighbouring digit, letter or length
		to = min(from+1, len(input))
		if to > from {
			replacement = []byte{input[from] ^ 1<<random.IntN(3)}
		}
	case 6:
		to, replacement = from, []byte(tokens[random.IntN(len(tokens))])
	default:
		replacement = []byte(tokens[random.IntN(len(tokens))])
	}
	return slices.Concat(input[:from], replacement, input[to:])
}

// randomRange picks a range of up to 32 bytes of text, favouring short ones.
func randomRange(random *rand.Rand, text []byte) (from, to int) {
	from = random.IntN(len(text) + 1)
	return from, min(len(text), from+1+random.IntN(1<<random.IntN(6)))
}
