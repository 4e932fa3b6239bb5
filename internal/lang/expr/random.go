package expr

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/brianvoe/gofakeit/v7"
	"github.com/cespare/xxhash/v2"
	"github.com/google/uuid"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/value"
)

var (
	errOrder          = errors.New("the minimum is above the maximum")
	errNegative       = errors.New("no argument may be negative")
	errNegativeStdDev = errors.New("the standard deviation cannot be negative")
)

// Mix combines two numbers, in order, into one that looks random.
func Mix(a, b uint64) uint64 { return scramble(scramble(a) ^ b) }

// scramble is one step of SplitMix64.
func scramble(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Hash turns a name into a number that is the same in every process.
func Hash(s string) uint64 { return xxhash.Sum64String(s) }

// UnitFloat turns the top 53 bits of a result of Mix or Hash into a number in [0,1).
func UnitFloat(h uint64) float64 { return float64(h>>11) / (1 << 53) }

// draw returns 64 random bits, which depend only on the client, its counter, the call and the enclosing loops' keys.
func (in *invocation) draw() uint64 {
	return Mix(Mix(Mix(in.env.Seed, in.env.Draw), in.callSeed), in.env.loopKeyHash)
}

// drawBelow draws from [0,n). An n of 0 means 2^64.
func (in *invocation) drawBelow(n uint64) uint64 {
	h := in.draw()
	if n == 0 {
		return h
	}
	high, carry := bits.Mul64(h, n)
	// A second random word keeps the result uniform when n is near 2^64.
	extra, _ := bits.Mul64(scramble(h), n)
	_, carry = bits.Add64(carry, extra, 0)
	return high + carry
}

// gauss draws from the standard normal distribution, by the Box-Muller transform.
func (in *invocation) gauss() float64 {
	h := in.draw()
	return math.Sqrt(-2*math.Log(1-UnitFloat(h))) * math.Cos(2*math.Pi*UnitFloat(scramble(h)))
}

func pick(in invocation) (value.Value, error) {
	size, err := in.listSize()
	if err != nil {
		return value.Value{}, err
	}
	v, _ := in.indexes.at(in.args[0], int64(in.drawBelow(uint64(size))))
	return v, nil
}

func randomInt(in invocation) (value.Value, error) {
	low, err := in.args[0].AsInt()
	if err != nil {
		return value.Value{}, err
	}
	high, err := in.args[1].AsInt()
	if err == nil && low > high {
		err = errOrder
	}
	return value.Int(low + int64(in.drawBelow(uint64(high-low)+1))), err
}

// newUUID returns a version 4 UUID. Its halves are hashed separately, so that they do not collide together.
func newUUID(in invocation) (value.Value, error) {
	var id uuid.UUID
	env := in.env
	binary.BigEndian.PutUint64(id[:8], Mix(in.draw(), env.Nonce))
	binary.BigEndian.PutUint64(id[8:], Mix(Mix(Mix(Mix(env.Nonce, env.loopKeyHash), in.callSeed), env.Draw), env.Seed))
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80 // the version and the variant
	return value.String(id.String()), nil
}

func isDuration(v value.Value) bool {
	if v.Kind() != value.KindString {
		return false
	}
	_, err := v.AsNumber()
	return err != nil
}

func preparseDuration(v value.Value) value.Value {
	if d, err := v.AsDuration(); err == nil && isDuration(v) {
		return value.Duration(d)
	}
	return v
}

// floatArgs reads the first n arguments as numbers or, if any is a duration, as nanoseconds.
func (in *invocation) floatArgs(n int) (args [2]float64, asDuration bool, err error) {
	asDuration = isDuration(in.args[0]) || isDuration(in.args[n-1])
	for i := 0; i < n && err == nil; i++ {
		if asDuration {
			var d time.Duration
			d, err = in.args[i].AsDuration()
			args[i] = float64(d)
		} else {
			args[i], err = in.args[i].AsFloat()
		}
	}
	return args, asDuration, err
}

// drawnValue converts a draw to a number, or to a duration clamped between zero and the longest possible.
func drawnValue(x float64, asDuration bool, err error) (value.Value, error) {
	switch {
	case err != nil:
		return value.Value{}, err
	case asDuration && x >= math.MaxInt64:
		return value.Duration(math.MaxInt64), nil
	case math.IsNaN(x) || math.IsInf(x, 0):
		return value.Value{}, errRange
	case asDuration:
		return value.Duration(time.Duration(max(x, 0))), nil
	}
	return value.Float(x), nil
}

func uniform(in invocation) (value.Value, error) {
	args, asDuration, err := in.floatArgs(2)
	if err == nil && args[0] > args[1] {
		err = errOrder
	}
	return drawnValue(args[0]+(args[1]-args[0])*UnitFloat(in.draw()), asDuration, err)
}

func exponential(in invocation) (value.Value, error) {
	args, asDuration, err := in.floatArgs(1)
	if err == nil && args[0] < 0 {
		err = errNegative
	}
	return drawnValue(-args[0]*math.Log(1-UnitFloat(in.draw())), asDuration, err)
}

func normal(in invocation) (value.Value, error) {
	args, asDuration, err := in.floatArgs(2)
	if err == nil && args[1] < 0 {
		err = errNegativeStdDev
	}
	return drawnValue(args[0]+args[1]*in.gauss(), asDuration, err)
}

func lognormal(in invocation) (value.Value, error) {
	args, asDuration, err := in.floatArgs(1)
	if err != nil {
		return value.Value{}, err
	}
	sigma, err := in.args[1].AsFloat()
	if err == nil && (args[0] < 0 || sigma < 0) {
		err = errNegative
	}
	return drawnValue(args[0]*math.Exp(sigma*in.gauss()), asDuration, err)
}

type faker = gofakeit.Faker

// fakeKinds omits gofakeit's generators that read the clock, since a seed could not reproduce them.
var fakeKinds = map[string]func(*faker) string{
	"city":        (*faker).City,
	"color":       (*faker).Color,
	"company":     (*faker).Company,
	"country":     (*faker).Country,
	"credit_card": func(f *faker) string { return f.CreditCardNumber(nil) },
	"currency":    (*faker).CurrencyShort,
	"domain":      (*faker).DomainName,
	"email":       (*faker).Email,
	"first_name":  (*faker).FirstName,
	"ipv4":        (*faker).IPv4Address,
	"ipv6":        (*faker).IPv6Address,
	"job_title":   (*faker).JobTitle,
	"last_name":   (*faker).LastName,
	"name":        (*faker).Name,
	"paragraph":   func(f *faker) string { return f.Paragraph() },
	"password":    func(f *faker) string { return f.Password(true, true, true, true, false, 16) },
	"phone":       (*faker).Phone,
	"product":     (*faker).ProductName,
	"sentence":    func(f *faker) string { return f.Sentence() },
	"state":       (*faker).State,
	"street":      (*faker).Street,
	"url":         (*faker).URL,
	"user_agent":  (*faker).ChromeUserAgent,
	"username":    (*faker).Username,
	"word":        (*faker).Word,
	"zip":         (*faker).Zip,
}

func fake(in invocation) (value.Value, error) {
	kind, err := in.args[0].AsString()
	if err != nil {
		return value.Value{}, err
	}
	if generate, ok := fakeKinds[kind]; ok {
		draw := in.draw()
		return value.String(generate(gofakeit.NewFaker(rand.NewPCG(draw, scramble(draw)), false))), nil
	}
	kinds := slices.Sorted(maps.Keys(fakeKinds))
	hint := suggest.Hint(kind, kinds)
	return value.Value{}, fmt.Errorf("there is no such kind.%s The kinds are %s", hint, strings.Join(kinds, ", "))
}
