package datafile

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestAQuoteInsideAnUnquotedCellIsText(t *testing.T) {
	for text, want := range map[string]string{
		"id\tbody\n1\t{\"a\": \"x\", \"b\": 2}\n" +
			"2\t{\"a\": \"y\", \"b\": 3}\n": `id|body 2:1|{"a": "x", "b": 2} 3:2|{"a": "y", "b": 3}`,
		"size,note\n27\",\"a \"\"b\"\",\nc\"\n5'3\",x\"\"y\n": "size|note 2:27\"|a \"b\",\nc 4:5'3\"|x\"\"y",
		"body\n{\"a\":1,\"b\":2}\n{\"a\":3,\"b\":4}\n":        `body 2:{"a":1,"b":2} 3:{"a":3,"b":4}`,
		"a,b\n5\",\"open\n6\",x\n7,y\"z\n":                    "f.csv line 2: this row has 3 values",
		"a,b\n5\",\"open\n6,x\n7,y\"z\n":                      "f.csv line 2: extraneous or missing",
		"a,b\n1,x\"y\n2,\"Hello\" she said\n3,\"z\"\n":        "f.csv line 3: extraneous or missing",
		"a,b\n1,\"say \\\"hi\\\"\"\n":                         "f.csv line 2: extraneous or missing",
		"a,b\n1, \"Ana\"\n": "f.csv line 2: a value starts with a space " +
			"and a quote",
	} {
		if got := tableText(t, text, ""); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestRandomCellsComeBackWhetherOrNotTheirQuotesAreQuoted(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(1, 9)), []string{`"`, `""`, ",", "\n", "é", "a", "b c"}
	for range 500 {
		var text bytes.Buffer
		rows := make([][]string, 1+random.IntN(4))
		for i := range rows {
			for range 3 {
				cell := ""
				for range 1 + random.IntN(3) {
					cell += pieces[random.IntN(len(pieces))]
				}
				rows[i] = append(rows[i], cell+"x")
			}
			if line := strings.Join(rows[i], ","); strings.Count(line, ",") == 2 && !strings.Contains(line, "\n") &&
				!strings.Contains(","+line, `,"`) {
				text.WriteString(line + "\n")
			} else if err := csv.NewWriter(&text).WriteAll(rows[i : i+1]); err != nil {
				t.Fatal(err)
			}
		}
		table, err := Read("f.csv", text.Bytes(), formatOf(t, "header_line=0 columns=p,q,r"))
		if err != nil || !slices.EqualFunc(table.Rows, rows, func(row Row, want []string) bool {
			return slices.Equal(row.Cells, want)
		}) {
			t.Fatalf("%q: got %v, %v", &text, table, err)
		}
	}
}

func TestColumnsSettingNamesAHeaderlessFile(t *testing.T) {
	const pair = "columns=user,password"
	for _, tc := range [][3]string{
		{"ann,one\nbob,two\n", pair, "user|password 1:ann|one 2:bob|two"},
		{"\ufeffann;a,b\r\n\r\nbob;two\r\n", pair, "user|password 1:ann|a,b 3:bob|two"},
		{"sep=;\nann;a,b\n", pair, "user|password 2:ann|a,b"},
		{"ann,ann\nbob,password\nann,ann\n", pair, "user|password 1:ann|ann 2:bob|password 3:ann|ann"},
		{"user1,password1\nuser2,password2\n", pair, "user|password 1:user1|password1 2:user2|password2"},
		{"userA,passA\nuserB,passB\n", pair, "user|password 1:userA|passA 2:userB|passB"},
		{"ann,\nbob,two\ncy,three\n", pair, "user|password 1:ann| 2:bob|two 3:cy|three"},
		{"ann, one\nbob,two\n", pair, "user|password 1:ann| one 2:bob|two"},
		{"ann, one\nbob, two\n", pair, "user|password 1:ann|one 2:bob|two"},
		{"1\t{\"a\":1,\"b\":2}\n", "columns=id,body", `id|body 1:1|{"a":1,"b":2}`},
		{"007\n008\n", "columns=id", "id 1:007 2:008"},
		{"A (X11; Linux) (K, G)\nB (Win; x64) (K, G)\n", "columns=agent",
			"agent 1:A (X11; Linux) (K, G) 2:B (Win; x64) (K, G)"},
		{"Smith, John\nCher\n", "header_line=0 columns=who", "who 1:Smith, John 2:Cher"},
		{"     12 a\n   3456 b\n", "separator=space columns=n,k", "n|k 1:12|a 2:3456|b"},
		{"user,password\nbob,two\n", "header_line=0 " + pair, "user|password 1:user|password 2:bob|two"},
		// These have a header.
		{"Password,User\none,ann\n", pair, "Password|User 2:one|ann"},
		{"Accounts\n\nuser,password\nann,one\n", pair, "user|password 4:ann|one"},
		{"login,secret\nann,one\n", pair, "f.csv line 1: this looks like a header"},
		{"zipcode\n02134\n", "columns=zip", "f.csv line 1: this looks like a header"},
		{"Benutzer,Kennwort\na@b.de,x\nc@d.de,y\n", pair, "f.csv line 1: this looks like a header"},
		{"Staff,March\nlogin,secret\nann,one\n", pair, "f.csv line 2: this looks like a header"},
		{"Stores\n\nZip;Sales\n02134;7\n", "columns=city", "Zip|Sales 4:02134|7"},
		// These cannot be read.
		{"Test accounts,\nann,one\nbob,two\n", pair, "f.csv line 1: this looks like a title"},
		{"# accounts\nann,1\nbob,2\n", pair, "f.csv line 1: this looks like a title"},
		{"```\nann\n```\n", "columns=user", "f.csv line 1: this is the fence of a Markdown code block"},
		{"ann,one\nbob\n", pair, "f.csv line 2: this row has 1 values, but columns names 2"},
		{"ann,one,x\nbob,two,y\n", "header_line=0 " + pair, "f.csv line 1: this row has 3 values, but columns names 2"},
		{"ann,one\nbob,two\n", "header_line=0 columns=user", "f.csv line 1: this row has 2 values, but columns names 1"},
		{"a;b,c\nd;e,f\n", pair, "f.csv line 1: both ',' and ';' could separate"},
		{"ann,one\n", "header_line=0", "f.csv line 1: a file without a header needs columns"},
		{"ann,one\n", "columns=a,a", "f.csv line 1: each name in columns must be different"},
		{"", "header_line=0 " + pair, "f.csv line 1: the file is empty"},
	} {
		if got := tableText(t, tc[0], tc[1]); !strings.HasPrefix(got, tc[2]) ||
			!strings.HasPrefix(got, "f.csv") && got != tc[2] {
			t.Errorf("%q with %s: got %s, want %s", tc[0], tc[1], got, tc[2])
		}
	}
}

func TestTotalsRowIsAmbiguousUntilFooterRowsIsSet(t *testing.T) {
	const credits = "id,credit\nana,10\nben,20\n"
	for text, footerRows := range map[string]int{
		credits + "Total,30\n":                                       1,
		credits + "\nGRAND TOTAL:,31\n":                              1,
		credits + "Total (2 users),30\nAverage,15\nFrom the CRM,\n":  3,
		credits + ",30\n":                                            1,
		"id;credit\nana;1.000,5 €\nben;20 €\nSumme;1.020,5 €\n":      1,
		"id,share\nana,33.3%\nben,33.3%\ncy,33.3%\nTotal,100%\n":     1,
		"credit,id\n10,ana\n20,ben\n30,total\n":                      1,
		"id,name,credit\n1,Ana,10\n2,Ben,20\n,Total,35\n":            1,
		"id,unit,credit\nana,EUR,10\nben,EUR,20\nTotal,EUR,30\n":     1,
		"id,credit\n1,10\n2,20\nKokku,30\n":                          1,
		"id,mail\nana,a@b.c\nben,b@b.c\nTotal,2\n":                   1,
		"id,mail\nana,a@b.c\nben,b@b.c\nTotal,\n":                    1,
		"id\nana\nben\nTotal: 2 users\n":                             1,
		"id,credit\n" + strings.Repeat("ana,1\n", 500) + "Total,500": 1,
	} {
		table, err := Read("f.csv", []byte(text), Format{})
		if err != nil || table.Ambiguity == nil ||
			!strings.Contains(table.Ambiguity.Reason, fmt.Sprint("totals; set footer_rows = ", footerRows)) {
			t.Fatalf("%.80q: got %s", text, tableText(t, text, ""))
		}
		for _, left := range []int{0, footerRows} {
			settled, err := Read("f.csv", []byte(text), formatOf(t, fmt.Sprint("footer_rows=", left)))
			if err != nil || settled.Ambiguity != nil || len(settled.Rows) != len(table.Rows)-left {
				t.Errorf("%.80q with footer_rows = %d: got %v, %v", text, left, settled, err)
			}
		}
	}
}

func TestLikelyWrongHeadersAndUnitRowsAreAmbiguous(t *testing.T) {
	for _, tc := range []struct{ text, ambiguous, settings, want string }{
		{"id,n\nTotal,30\nana,10\nben,20\n", "line 2: this looks like a row of totals; remove", "footer_rows=0",
			"id|n 2:Total|30 3:ana|10 4:ben|20"},
		{"id,n\na,1\nb,4\nSubtotal,5\nc,2\nTotal,7\n", "line 4: this looks like a row of totals; remove", "footer_rows=1",
			"id|n 2:a|1 3:b|4 4:Subtotal|5 5:c|2"},
		{"id|n\na|1\nb|2\n(2 rows)\n", "if the data ends above it, set footer_rows = 1", "footer_rows=1", "id|n 2:a|1 3:b|2"},
		{"Users,March\nid,name\n1,Ana\n2,Ben\n", "set header_line = 1 or 2", "header_line=2", "id|name 3:1|Ana 4:2|Ben"},
		{"Kunden,März\nNr,Ort\n1,Bonn\n2,Ulm\n", "set header_line = 1 or 2", "header_line=2", "Nr|Ort 3:1|Bonn 4:2|Ulm"},
		{"Staging accounts,Q1\nuser,password\nann,one\n", "set header_line = 1 or 2", "header_line=2",
			"user|password 3:ann|one"},
		{"Kunden,März\n\nVorname,Ort\nAna,Bonn\nBen,Ulm\n", "set header_line = 1 or 3", "header_line=3",
			"Vorname|Ort 4:Ana|Bonn 5:Ben|Ulm"},
		{"Von:,Ana\nVorname,Ort\nBen,Ulm\n", "set header_line = 1 or 2", "header_line=2", "Vorname|Ort 3:Ben|Ulm"},
		{"Report,Staging\nMade,today\nname,city\nAna,Oslo\n", "set header_line = 1 or 3", "header_line=3",
			"name|city 4:Ana|Oslo"},
		{"Test accounts\nusername\nann\nbob\n", "set header_line = 1 or 2", "header_line=2", "username 3:ann 4:bob"},
		{"tags\na;b\nc;d\ne;f\n", "one column whose values hold ';', or a title above a header on line 2; set header_line " +
			"= 1 or 2", "header_line=1", "tags 2:a;b 3:c;d 4:e;f"},
		{"Search terms\nred;shoes\nblue;hats\ngreen;ties\nsocks\n", "one column whose values hold ';'", "header_line=1",
			"Search terms 2:red;shoes 3:blue;hats 4:green;ties 5:socks"},
		{"Home address\nMain Street; Springfield\nHigh Road; Leeds\n", "one column whose values hold ';'", "header_line=1",
			"Home address 2:Main Street; Springfield 3:High Road; Leeds"},
		{"query\nname;email\nfoo;1\n", "one column whose values hold ';'", "header_line=1", "query 2:name;email 3:foo;1"},
		{"Shapes,March 2026\ncolor,form\nred,round\n", "set header_line = 1 or 2", "header_line=2", "color|form 3:red|round"},
		{"Meine Kunden\nVorname;Ort\nAna;Bonn\n", "set header_line = 1 or 2", "separator=;", "Vorname|Ort 3:Ana|Bonn"},
		{"id,weight\n,kg\nana,60\nben,70\n", "line 2: this looks like a row of units", "header_line=1",
			"id|weight 2:|kg 3:ana|60 4:ben|70"},
		{"1,ann\n2,bob\n", "line 1: this looks like data", "columns=id,name", "id|name 1:1|ann 2:2|bob"},
		{"a@b.de,one\nc@d.de,two\n", "line 1: this looks like data", "header_line=1", "a@b.de|one 2:c@d.de|two"},
	} {
		if got := tableText(t, tc.text, ""); !strings.Contains(got, tc.ambiguous) {
			t.Errorf("%q: got %s, want %s", tc.text, got, tc.ambiguous)
		}
		if got := tableText(t, tc.text, tc.settings); got != tc.want {
			t.Errorf("%q with %s: got %s, want %s", tc.text, tc.settings, got, tc.want)
		}
	}
}

func TestOrdinaryFilesAreNotAmbiguous(t *testing.T) {
	for _, text := range []string{
		"id,credit\nana,10\nben,20\nTotal,5\n",
		"id,credit\nana,10\nTotal,7\nben,20\n",
		"id,credit\nana,10\nben,20\ncy,30\n",
		"id,credit\nana,0\nben,0\nTotal,0\n",
		"id,mail,credit\nana,a@b.c,10\nben,b@b.c,20\ncy,,30\n",
		"id,mail,note\nana,a@b.c,x\nTotal,t@b.c,\n",
		"id,password\nana,one\nTotal,two\n",
		"id,name,credit\n1,Ana,10\n2,Ben,20\n3,Total,7\n",
		"name,id\nAna,1\nBen,2\nTotal,3\n",
		"company\nShell\nBP\nTotal\n",
		"film,year\nAlien,1979\nHeat,1995\nTotal Recall,\n",
		"Name,City\nAna,Oslo\nBen,Rome\nCy,Lima\n",
		"Vorname,Rolle\nAna,user\nBen,admin\n",
		"login,secret\nuser,password\nadmin,admin\n",
		"Field,Kind\nemail,text\nphone,digits\ncity,text\n",
		"ID,Name\nadmin,Ana\n1,Ben\n2,Cy\n",
		"sku,price\nA,free\nB,10\nC,20\n",
		"region,2025,2026\nnorth,1,2\nsouth,3,4\n",
		"item,36,38\nboot,1,2\nshoe,3,4\n",
		"password\n123456\npassword\nqwerty\n",
		"User agent\nMozilla/5.0 (X11; Linux)\nMozilla/5.0 (Mac; Intel)\nMozilla/5.0 (Win; x64)\n",
		"User agent\nMozilla/5.0 (X11; Linux) (KHTML, like Gecko)\ncurl/8\n" +
			"Mozilla/5.0 (Win; x64; rv:1) (KHTML, like Gecko)\n",
		"Mail addresses\na@b.c;d@e.f\ng@h.i;j@k.l\n",
		"face,mood\n:(,sad\n:),glad\n",
	} {
		table, err := Read("f.csv", []byte(text), Format{})
		if err != nil || table.Ambiguity != nil || table.Header.Line != 1 || len(table.Rows) != strings.Count(text, "\n")-1 {
			t.Errorf("%q: got %s", text, tableText(t, text, ""))
		}
	}
}
