package expr

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/brianvoe/gofakeit/v7"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/value"
)

type faker = gofakeit.Faker

// fakeKinds leaves out the library's kinds that read the clock, which a seed could not replay.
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
	return value.Value{}, fmt.Errorf("there is no such kind.%s The kinds are %s", suggest.Hint(kind, kinds), strings.Join(kinds, ", "))
}
