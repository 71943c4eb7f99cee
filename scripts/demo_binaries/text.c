/* Small routines on text. */
#include <stdlib.h>
#include <string.h>

int count_words(const char *s) {
  int words = 0, inside = 0;
  for (; *s; s++) {
    if (*s == ' ' || *s == '\t' || *s == '\n') inside = 0;
    else if (!inside) inside = 1, words++;
  }
  return words;
}

char *trim(char *s) {
  while (*s == ' ') s++;
  char *end = s + strlen(s);
  while (end > s && end[-1] == ' ') *--end = 0;
  return s;
}

int hex_digit(int c) {
  if (c >= '0' && c <= '9') return c - '0';
  if (c >= 'a' && c <= 'f') return c - 'a' + 10;
  if (c >= 'A' && c <= 'F') return c - 'A' + 10;
  return -1;
}

int url_decode(const char *in, char *out) {
  int n = 0;
  while (*in) {
    if (*in == '%') {
      int high = hex_digit(in[1]), low = high < 0 ? -1 : hex_digit(in[2]);
      if (low < 0) return -1;
      out[n++] = high * 16 + low;
      in += 3;
    } else {
      out[n++] = *in == '+' ? ' ' : *in;
      in++;
    }
  }
  return n;
}

int unescape(const char *in, char *out) {
  int n = 0;
  for (; *in; in++) {
    if (*in != '\\') { out[n++] = *in; continue; }
    switch (*++in) {
    case 'a': out[n++] = 7; break;
    case 'b': n -= n > 0; break;
    case 'c': return n;
    case 'd': out[n++] = '$'; out[n++] = '$'; break;
    case 'e': out[n++] = 27; out[n++] = '['; break;
    case 'f': memset(out + n, '\n', 3); n += 3; break;
    case 'h': out[n++] = hex_digit(*++in); break;
    default: return -1;
    }
  }
  return n;
}

int glob_match(const char *pattern, const char *s) {
  for (; *pattern; pattern++, s++) {
    if (*pattern == '*') {
      do if (glob_match(pattern + 1, s)) return 1; while (*s++);
      return 0;
    }
    if (!*s || (*pattern != '?' && *pattern != *s)) return 0;
  }
  return !*s;
}

int edit_distance(const char *a, const char *b) {
  int width = strlen(b), *row = malloc((width + 1) * sizeof *row);
  if (!row) abort();
  for (int j = 0; j <= width; j++) row[j] = j;
  for (int i = 0; a[i]; i++) {
    int corner = row[0]++;
    for (int j = 1; j <= width; j++) {
      int best = corner + (a[i] != b[j - 1]);
      corner = row[j];
      if (corner + 1 < best) best = corner + 1;
      if (row[j - 1] + 1 < best) best = row[j - 1] + 1;
      row[j] = best;
    }
  }
  int distance = row[width];
  free(row);
  return distance;
}

int run_length_encode(const char *in, int n, char *out) {
  int written = 0;
  for (int i = 0; i < n;) {
    int run = 1;
    while (i + run < n && in[i + run] == in[i] && run < 127) run++;
    out[written++] = run;
    out[written++] = in[i];
    i += run;
  }
  return written;
}

int utf8_length(const unsigned char *s) {
  int n = 0;
  while (*s) {
    int more = *s < 0x80 ? 0 : *s >> 5 == 6 ? 1 : *s >> 4 == 14 ? 2 : *s >> 3 == 30 ? 3 : -1;
    if (more < 0) return -1;
    for (s++; more--; s++) if (*s >> 6 != 2) return -1;
    n++;
  }
  return n;
}

int brackets_balance(const char *s) {
  char open[64];
  int depth = 0;
  for (; *s; s++) {
    if (*s == '(' || *s == '[') {
      if (depth == 64) return 0;
      open[depth++] = *s == '(' ? ')' : ']';
    } else if ((*s == ')' || *s == ']') && (!depth || open[--depth] != *s)) return 0;
  }
  return !depth;
}

int compare_versions(const char *a, const char *b) {
  while (*a || *b) {
    char *rest_a, *rest_b;
    long x = strtol(a, &rest_a, 10), y = strtol(b, &rest_b, 10);
    if (x != y) return x < y ? -1 : 1;
    a = *rest_a ? rest_a + 1 : rest_a;
    b = *rest_b ? rest_b + 1 : rest_b;
  }
  return 0;
}

int split_fields(char *line, char **fields, int most) {
  int n = 1, quoted = 0;
  for (fields[0] = line; *line && n < most; line++) {
    if (*line == '"') quoted = !quoted;
    else if (*line == ',' && !quoted) *line = 0, fields[n++] = line + 1;
  }
  return quoted ? -1 : n;
}

int luhn_holds(const char *digits) {
  int sum = 0, doubled = 0;
  for (int i = strlen(digits); i--; doubled = !doubled) {
    int d = digits[i] - '0';
    if (d < 0 || d > 9) return 0;
    sum += !doubled ? d : d > 4 ? 2 * d - 9 : 2 * d;
  }
  return sum % 10 == 0;
}

void rotate_letters(char *s, int by) {
  for (; *s; s++) {
    if (*s >= 'a' && *s <= 'z') *s = 'a' + (*s - 'a' + by) % 26;
    else if (*s >= 'A' && *s <= 'Z') *s = 'A' + (*s - 'A' + by) % 26;
  }
}

void wrap_lines(char *s, int width) {
  char *space = 0, *line = s;
  for (; *s; s++) {
    if (*s == '\n') line = s + 1, space = 0;
    else if (*s == ' ') space = s;
    if (s - line >= width && space) *space = '\n', line = space + 1, space = 0;
  }
}
