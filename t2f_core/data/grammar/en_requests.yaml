# Model-written English phrases that request something beyond CelebA's attributes. requests.py describes the format.
Long_Hair: >
  {with|has|} [{long|very long|waist-length|shoulder-length} hair];
Short_Hair: >
  {with|has|} [{short hair|a pixie cut|cropped hair}];
Buzz_Cut: >
  {with|has} a [{buzz cut|crew cut}];
Tied_Back_Hair: >
  {with|wearing} a [{ponytail|bun}]; hair tied back;
Messy_Hair: >
  {with|} [{messy|unkempt|tousled} hair];
Red_Hair: >
  {with|has|} [{red|ginger|auburn} hair]; a [redhead];
Wrinkles: >
  {with|has} [{deep wrinkles|a wrinkled face|crow's feet}];
Dark_Skin: >
  {with|has|} [{dark|brown|deep brown} skin]; dark-skinned; [African] man;
Tanned_Skin: >
  {with|} [{tanned|olive} skin];
East_Asian: >
  {a|} [{Chinese|Japanese|Korean|East Asian|Asian}] {woman|man|girl|person};
Round_Face: >
  {with|has} a [round face];
Large_Eyes: >
  {with|has} [{big|large} eyes];
Blue_Eyes: >
  {with|has|} [blue eyes]; blue-eyed;
Closed_Eyes: >
  {with|} [eyes closed];
Angry: >
  {looks|looking|} [{angry|furious}]; scowling;
Surprised: >
  {looks|looking|} [{surprised|shocked}];
Frowning: >
  frowning; with a [furrowed brow];
Side_View: >
  in profile; side view; seen from the side;
Suit: >
  {wearing|in} a [{dark|gray|} suit];
Outdoors: >
  outdoors; {on a beach|in a park|in the street};
White_Background: >
  {on|against|} a [white background];
Blue_Background: >
  {on|against|} a [blue background];
other: >
  {with|has} [{freckles|dimples|acne|braces|braids|dreadlocks|a mohawk|an afro|green eyes|thin lips|a square jaw|big ears|a gold tooth|a nose ring|pink hair|blue hair}];
  {with|has} [a {scar|mole|tattoo|birthmark|bruise} on {the cheek|his neck|her forehead|the chin}];
  {wearing|in} [{a face mask|an eye patch|a helmet|a crown|headphones|a headscarf|a hoodie|a red dress|a leather jacket|a uniform|a scarf|a white shirt}];
  {looks|looking|} [{sad|tired|scared|confused}]; {crying|winking|smoking a cigarette|sticking out her tongue};
  holding {a cup|a book|a phone|flowers}; {tall|six feet tall|muscular}; {in a library|in an office|at night};
  {oil painting|anime style|black and white photo|pencil sketch|full body}; a [{cat|dog|robot}];
