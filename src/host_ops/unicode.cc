#include "host_ops/unicode.h"

#include <unicase.h>
#include <unictype.h>
#include <uninorm.h>

#include <cctype>
#include <cstdlib>
#include <unordered_map>

#include "base/text.h"
#include "host_ops/utf8.h"

namespace thaw::host_ops {
namespace {

// In the order of ICU's UScriptCode. A dash is a code that no character has.
constexpr const char* kScripts =
    "Common Inherited Arabic Armenian Bengali Bopomofo Cherokee Coptic Cyrillic Deseret Devanagari Ethiopic "
    "Georgian Gothic Greek Gujarati Gurmukhi Han Hangul Hebrew Hiragana Kannada Katakana Khmer Lao Latin "
    "Malayalam Mongolian Myanmar Ogham Old_Italic Oriya Runic Sinhala Syriac Tamil Telugu Thaana Thai "
    "Tibetan Canadian_Aboriginal Yi Tagalog Hanunoo Buhid Tagbanwa Braille Cypriot Limbu Linear_B Osmanya "
    "Shavian Tai_Le Ugaritic - Buginese Glagolitic Kharoshthi Syloti_Nagri New_Tai_Lue Tifinagh Old_Persian "
    "Balinese Batak - Brahmi Cham - - - - Egyptian_Hieroglyphs - - - Pahawh_Hmong Old_Hungarian - Javanese "
    "Kayah_Li - - Lepcha Linear_A Mandaic - Meroitic_Hieroglyphs Nko Old_Turkic Old_Permic Phags_Pa "
    "Phoenician Miao - - - - - - Vai - Cuneiform - Unknown Carian - Tai_Tham Lycian Lydian Ol_Chiki Rejang "
    "Saurashtra SignWriting Sundanese - Meetei_Mayek Imperial_Aramaic Avestan Chakma - Kaithi Manichaean "
    "Inscriptional_Pahlavi Psalter_Pahlavi - Inscriptional_Parthian Samaritan Tai_Viet - - Bamum Lisu - "
    "Old_South_Arabian Bassa_Vah Duployan Elbasan Grantha - - Mende_Kikakui Meroitic_Cursive "
    "Old_North_Arabian Nabataean Palmyrene Khudawadi Warang_Citi - - Mro Nushu Sharada Sora_Sompeng Takri "
    "Tangut - Anatolian_Hieroglyphs Khojki Tirhuta Caucasian_Albanian Mahajani Ahom Hatran Modi Multani "
    "Pau_Cin_Hau Siddham Adlam Bhaiksuki Marchen Newa Osage - - - Masaram_Gondi Soyombo Zanabazar_Square "
    "Dogra Gunjala_Gondi Makasar Medefaidrin Hanifi_Rohingya Sogdian Old_Sogdian Elymaic "
    "Nyiakeng_Puachue_Hmong Nandinagari Wancho Chorasmian Dives_Akuru Khitan_Small_Script Yezidi "
    "Cypro_Minoan Old_Uyghur Tangsa Toto Vithkuqi Kawi Nag_Mundari - Garay Gurung_Khema Kirat_Rai Ol_Onal "
    "Sunuwar Todhri Tulu_Tigalari";
constexpr int32_t kUnknownScript = 103;

using Characters = std::vector<uint32_t>;

// Of what libunistring has allocated.
Characters take_over(uint32_t* characters, const size_t& size) {
  if (!characters) throw std::bad_alloc();
  const std::unique_ptr<uint32_t, decltype(&std::free)> owner(characters, std::free);
  return {characters, characters + size};
}

Characters in_form(const Characters& text, uninorm_t form) {
  size_t size = 0;
  return text.empty() ? text : take_over(u32_normalize(form, text.data(), text.size(), nullptr, &size), size);
}

// Unicode defines the mapping for each character alone.
void append_folded(uint32_t character, Characters& text) {
  if (character < 0x80) return text.push_back(std::tolower(static_cast<int>(character)));
  size_t size = 0;
  for (const uint32_t part :
       take_over(u32_casefold(&character, 1, nullptr, UNINORM_NFKC, nullptr, &size), size)) {
    if (!uc_is_property_default_ignorable_code_point(part)) text.push_back(part);
  }
}

std::string normalized(std::string text, NormalForm form) {
  const bool folds = form == NormalForm::Folded;
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) {
    for (char& letter : text)
      letter = static_cast<char>(letter + (folds && letter >= 'A' && letter <= 'Z' ? 32 : 0));
    return text;
  }
  const uninorm_t forms[] = {UNINORM_NFC, UNINORM_NFD, UNINORM_NFKC, UNINORM_NFKD, UNINORM_NFC};
  std::string result;
  Characters run;
  const auto end_run = [&] {
    for (const uint32_t character : in_form(std::exchange(run, {}), forms[static_cast<int>(form)]))
      append_utf8(static_cast<int32_t>(character), result);
  };
  for (std::string_view rest = text; !rest.empty();) {
    const char* const start = rest.data();
    if (const int32_t character = take_utf8(rest); character == kNoCharacter) {
      end_run();
      result.append(start, rest.data());
    } else if (folds) {
      append_folded(character, run);
    } else {
      run.push_back(character);
    }
  }
  end_run();
  return result;
}

}  // namespace

Tensor normalize(const Tensor& text, NormalForm form) {
  return map_strings<std::string>(text, [form](const std::string& item) { return normalized(item, form); });
}

int32_t script_of(int32_t character) {
  static const auto codes = [] {
    std::unordered_map<const uc_script_t*, int32_t> by_script;
    for (int32_t code = 0; const std::string& name : split(kScripts, ' '))
      by_script[uc_script_byname(name.c_str())] = code++;
    by_script.erase(nullptr);
    return by_script;
  }();
  if (character < 0 || character > 0x10FFFF) return -1;
  const auto found = codes.find(uc_script(character));
  return found == codes.end() ? kUnknownScript : found->second;
}

bool is_whitespace(int32_t character) { return uc_is_property_white_space(character); }

bool stands_alone(int32_t character) {
  constexpr std::pair<int32_t, int32_t> kRanges[] = {
      {'!', '/'},       {':', '@'},       {'[', '`'},         {'{', '~'},         {0x3400, 0x4DBF},
      {0x4E00, 0x9FFF}, {0xF900, 0xFAFF}, {0x20000, 0x2A6DF}, {0x2A700, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  const auto holds = [&](const auto& range) { return character >= range.first && character <= range.second; };
  return std::ranges::any_of(kRanges, holds) ||
         uc_is_general_category_withtable(character, UC_CATEGORY_MASK_P);
}

}  // namespace thaw::host_ops
