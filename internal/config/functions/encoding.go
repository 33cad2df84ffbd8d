package functions

import (
	"bytes"
	"compress/gzip"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"strings"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
)

// digests each give two functions: NAME for a string, and fileNAME for a file.
func digests() map[string]func([]byte) string {
	digest := func(newHash func() hash.Hash, spell func([]byte) string) func([]byte) string {
		return func(data []byte) string {
			h := newHash()
			h.Write(data)
			return spell(h.Sum(nil))
		}
	}
	return map[string]func([]byte) string{
		"md5":          digest(md5.New, hex.EncodeToString),
		"sha1":         digest(sha1.New, hex.EncodeToString),
		"sha256":       digest(sha256.New, hex.EncodeToString),
		"sha512":       digest(sha512.New, hex.EncodeToString),
		"base64sha256": digest(sha256.New, base64.StdEncoding.EncodeToString),
		"base64sha512": digest(sha512.New, base64.StdEncoding.EncodeToString),
	}
}

func encodingFunctions() Table {
	table := Table{
		"base64encode":     onText("string", func(text string) (string, error) { return base64.StdEncoding.EncodeToString([]byte(text)), nil }),
		"base64decode":     onText("string", base64Decode),
		"base64gzip":       onText("string", base64Gzip),
		"textencodebase64": withEncoding(textEncode),
		"textdecodebase64": withEncoding(textDecode),
		"uuidv5":           define(cty.String, uuidV5, param("namespace", cty.String), param("name", cty.String)),
	}
	for name, digest := range digests() {
		table[name] = onText("string", func(text string) (string, error) { return digest([]byte(text)), nil })
	}
	return table
}

func base64Decode(text string) (string, error) {
	data, err := base64.StdEncoding.DecodeString(text)
	if err == nil && !utf8.Valid(data) {
		err = errors.New("the decoded bytes are not UTF-8 text")
	}
	return string(data), err
}

func base64Gzip(text string) (string, error) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write([]byte(text))
	err = errors.Join(err, writer.Flush(), writer.Close())
	return base64.StdEncoding.EncodeToString(packed.Bytes()), err
}

func withEncoding(impl func(string, encoding.Encoding) (string, error)) function.Function {
	return define(cty.String, func(args []cty.Value) (cty.Value, error) {
		charset, err := ianaindex.IANA.Encoding(args[1].AsString())
		if err != nil || charset == nil {
			return cty.NilVal, function.NewArgErrorf(1, "%q is not a supported IANA encoding", args[1].AsString())
		}
		text, err := impl(args[0].AsString(), charset)
		return cty.StringVal(text), err
	}, param("string", cty.String), param("encoding", cty.String))
}

func textEncode(text string, charset encoding.Encoding) (string, error) {
	data, err := charset.NewEncoder().Bytes([]byte(text))
	return base64.StdEncoding.EncodeToString(data), err
}

func textDecode(text string, charset encoding.Encoding) (string, error) {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return "", err
	}
	data, err = charset.NewDecoder().Bytes(data)
	if err != nil || bytes.ContainsRune(data, utf8.RuneError) {
		return "", errors.New("the decoded bytes are not text in that encoding")
	}
	return string(data), nil
}

// uuidV5 follows RFC 9562, whose four namespaces differ in one digit.
func uuidV5(args []cty.Value) (cty.Value, error) {
	namespace := args[0].AsString()
	if digit, named := map[string]string{"dns": "0", "url": "1", "oid": "2", "x500": "4"}[namespace]; named {
		namespace = "6ba7b81" + digit + "-9dad-11d1-80b4-00c04fd430c8"
	}
	prefix, err := hex.DecodeString(strings.ReplaceAll(namespace, "-", ""))
	if err != nil || len(prefix) != 16 {
		return cty.NilVal, function.NewArgErrorf(0, `the namespace is "dns", "url", "oid", "x500" or a UUID`)
	}
	id := sha1.Sum(append(prefix, args[1].AsString()...))
	id[6], id[8] = id[6]&0x0f|0x50, id[8]&0x3f|0x80
	return cty.StringVal(fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16])), nil
}
