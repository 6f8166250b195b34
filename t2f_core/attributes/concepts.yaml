# Concepts describe a face's appearance, for balancing and scoring a generator. They are not for classifying people.
# The keys are described in docs/generator.md. A name that CelebA uses gives way to CelebA's own label.
# A score is precise only near the top, so many concepts first narrow the photos by `requires`.
format: 1
concepts:
  Male:
    threshold: -0.0259
    prompts: [a close-up photo of a man., a portrait photo of a male face.]
    contrasts: [a close-up photo of a woman., a portrait photo of a female face.]
  Eyeglasses:
    threshold: 0.0004
    prompts: [a close-up photo of a person wearing glasses., a close-up photo of a person wearing sunglasses.]
    contrasts: &anyone [a close-up photo of a person., a close-up photo of a face.]
  Wearing_Hat:
    threshold: 0.0096
    prompts: [a close-up photo of a person wearing a hat., a close-up photo of a person wearing a cap.]
    contrasts: *anyone
  Bald:
    threshold: 0.0208
    prompts: [a close-up photo of a bald person., a close-up photo of a person with a shaved head.]
    contrasts: [a close-up photo of a person with short hair., a close-up photo of a person with thick hair.]
  Gray_Hair:
    threshold: 0.0204
    prompts: [a close-up photo of a person with gray hair., a close-up photo of a person with white hair.]
    contrasts:
      - &black_hair a close-up photo of a person with black hair.
      - &brown_hair a close-up photo of a person with brown hair.
      - &blond_hair a close-up photo of a person with blond hair.
  Red_Hair:
    threshold: 0.0271
    prompts: [a close-up photo of a person with red hair., a close-up photo of a redhead with ginger hair.]
    contrasts: [*black_hair, *brown_hair, *blond_hair]
  Curly_Hair:
    threshold: 0.0291
    prompts: [a close-up photo of a person with curly hair., a close-up photo of a person with tight curls.]
    contrasts: [a close-up photo of a person with straight hair., a close-up photo of a person with smooth hair.]
  Short_Haired_Woman:
    threshold: 0.0158
    prompts: [a close-up photo of a woman with short hair., a close-up photo of a woman with a pixie cut.]
    contrasts:
      - a close-up photo of a woman with long hair.
      - a close-up photo of a woman with her hair tied back.
    requires: {Male: false}
  East_Asian:
    threshold: 0.0246
    prompts:
      - &east_asian a close-up photo of an East Asian person.
      - a close-up photo of a Chinese person.
      - a close-up photo of a Korean person.
      - a close-up photo of a Japanese person.
    contrasts:
      - &white a close-up photo of a white European person.
      - &black a close-up photo of a Black person.
      - &latino a close-up photo of a Latino person.
      - a close-up photo of an Indian person.
  Dark_Skin:
    threshold: 0.0108
    prompts: [a close-up photo of a person with dark skin., *black]
    contrasts: [a close-up photo of a person with light skin., *white, *east_asian, *latino]
  Old_Age:
    threshold: 0.0089
    prompts: [a close-up photo of an elderly person., a close-up photo of an old person with wrinkles.]
    contrasts: [a close-up photo of a young person., a close-up photo of a middle-aged person.]
  Old_Woman:
    threshold: -0.0034
    prompts: [a close-up photo of an elderly woman., a close-up photo of an old woman with wrinkles.]
    contrasts: [a close-up photo of a young woman., a close-up photo of a woman in her thirties.]
    requires: {Male: false}
  Side_View:
    threshold: 0.0154
    prompts: [a close-up photo of a face in profile., a side view photo of a person's face.]
    contrasts: [a close-up photo of a face looking at the camera., a frontal photo of a person's face.]
  Young:
    threshold: -0.0003
    prompts: [a close-up photo of a young person., a close-up photo of a person in their twenties.]
    contrasts: [a close-up photo of a middle-aged person., a close-up photo of an elderly person.]
  Smiling:
    threshold: -0.0098
    prompts: [a close-up photo of a person smiling., a close-up photo of a happy person.]
    contrasts: [a close-up photo of a person with a neutral expression., a close-up photo of a serious person.]
  Mouth_Slightly_Open:
    threshold: -0.0091
    prompts: [a close-up photo of a person with an open mouth., a close-up photo of a person showing their teeth.]
    contrasts: [a close-up photo of a person with a closed mouth., a close-up photo of a person with closed lips.]
  Bangs:
    threshold: 0.0079
    prompts:
      - a close-up photo of a person with bangs.
      - a close-up photo of a person with a fringe covering the forehead.
    contrasts: [a close-up photo of a person with a bare forehead., a close-up photo of a person with hair combed back.]
  No_Beard:
    threshold: -0.0109
    prompts: [a close-up photo of a clean-shaven man., a close-up photo of a woman.]
    contrasts: [a close-up photo of a man with a beard., a close-up photo of a man with stubble.]
  Blond_Hair:
    threshold: 0.0336
    prompts: [a close-up photo of a person with blond hair.]
    contrasts:
      - a close-up photo of a person with brown hair.
      - a close-up photo of a person with black hair.
      - a close-up photo of a person with gray hair.
  Brown_Hair:
    threshold: 0.0265
    prompts: [a close-up photo of a person with brown hair.]
    contrasts:
      - a close-up photo of a person with blond hair.
      - a close-up photo of a person with black hair.
      - a close-up photo of a person with gray hair.
  Long_Hair:
    threshold: 0.0042
    prompts:
      - a close-up photo of a woman with long hair.
      - a close-up photo of a woman with long hair falling past her shoulders.
    contrasts:
      - a close-up photo of a woman with short hair.
      - a close-up photo of a woman with a bob haircut.
      - a close-up photo of a woman with her hair tied back.
    requires: {Male: false, Wearing_Hat: false, Short_Haired_Woman: false}
  Long_Haired_Man:
    threshold: 0.0450
    prompts: [a close-up photo of a man with long hair., a close-up photo of a man with shoulder-length hair.]
    contrasts: [a close-up photo of a man with short hair., a close-up photo of a man with a crew cut.]
    requires: {Male: true}
  Buzz_Cut:
    threshold: 0.0171
    prompts: [a close-up photo of a man with a buzz cut., a close-up photo of a man with very short cropped hair.]
    contrasts:
      - a close-up photo of a bald man.
      - a close-up photo of a man with medium-length hair.
      - a close-up photo of a man with thick hair.
    requires: {Male: true, Bald: false, Wearing_Hat: false}
  Tied_Back_Hair:
    threshold: 0.0121
    prompts:
      - a close-up photo of a woman with her hair tied back.
      - a close-up photo of a woman with her hair in a bun.
      - a close-up photo of a woman with a ponytail.
    contrasts:
      - a close-up photo of a woman with her hair down.
      - a close-up photo of a woman with long loose hair.
      - a close-up photo of a woman with short hair.
    requires: {Male: false, Wearing_Hat: false, Bangs: false}
  Slicked_Back_Hair:
    threshold: 0.0357
    prompts: [a close-up photo of a man with slicked-back hair., a close-up photo of a man with his hair combed back.]
    contrasts:
      - a close-up photo of a man with messy hair.
      - a close-up photo of a man with a fringe.
      - a close-up photo of a bald man.
    requires: {Male: true, Bald: false, Wearing_Hat: false, Bangs: false}
  Spiky_Hair:
    threshold: 0.0170
    prompts: [a close-up photo of a man with spiky hair., a close-up photo of a man with gelled hair standing up.]
    contrasts: [a close-up photo of a man with flat combed hair., a close-up photo of a man with short hair.]
    requires: {Male: true, Wearing_Hat: false, Curly_Hair: false, Long_Haired_Man: false}
  Messy_Hair:
    threshold: 0.0118
    prompts: [a close-up photo of a person with messy hair., "a close-up photo of a person with tousled, unkempt hair."]
    contrasts: [a close-up photo of a person with neat hair., a close-up photo of a person with neatly combed hair.]
    requires: {Wearing_Hat: false}
  Middle_Parting:
    threshold: 0.0163
    prompts:
      - a close-up photo of a person with hair parted in the middle.
      - a close-up photo of a person with a centre parting.
    contrasts: [a close-up photo of a person with side-parted hair., a close-up photo of a person with bangs.]
    requires: {Male: false, Bangs: false, Wearing_Hat: false, Tied_Back_Hair: false}
  Side_Parting:
    threshold: 0.0127
    prompts:
      - a close-up photo of a person with side-parted hair.
      - a close-up photo of a person with hair swept to one side.
    contrasts:
      - a close-up photo of a person with hair parted in the middle.
      - a close-up photo of a person with hair combed back.
    requires: {Wearing_Hat: false, Curly_Hair: false}
  Blunt_Bangs:
    threshold: 0.0051
    prompts:
      - a close-up photo of a woman with straight blunt bangs.
      - a close-up photo of a woman with a full fringe covering her forehead.
    contrasts: [a close-up photo of a woman with side-swept bangs., a close-up photo of a woman with a bare forehead.]
    requires: {Male: false, Bangs: true}
  Side_Swept_Bangs:
    threshold: 0.0211
    prompts: [a close-up photo of a woman with side-swept bangs., a close-up photo of a woman with a side fringe.]
    contrasts:
      - a close-up photo of a woman with straight blunt bangs.
      - a close-up photo of a woman with a bare forehead.
    requires: {Male: false, Bangs: true, Blunt_Bangs: false}
  Voluminous_Hair:
    threshold: 0.0140
    prompts:
      - a close-up photo of a woman with big voluminous hair.
      - a close-up photo of a woman with thick, fluffy hair.
    contrasts: [a close-up photo of a woman with flat hair., a close-up photo of a woman with sleek hair.]
    requires: {Male: false}
  White_Hair:
    threshold: 0.0144
    prompts: [a close-up photo of a person with snow-white hair., a close-up photo of a person with pure white hair.]
    contrasts:
      - a close-up photo of a person with gray hair.
      - a close-up photo of a person with blond hair.
      - a close-up photo of a bald person.
    requires: {Gray_Hair: true, Bald: false}
  Salt_And_Pepper_Hair:
    threshold: -0.0007
    prompts:
      - a close-up photo of a person with salt-and-pepper hair.
      - a close-up photo of a person with dark hair that is going gray.
    contrasts:
      - a close-up photo of a person with white hair.
      - a close-up photo of a person with black hair.
      - a close-up photo of a person with brown hair.
    requires: {Gray_Hair: true, White_Hair: false, Bald: false}
  Platinum_Hair:
    threshold: 0.0154
    prompts:
      - a close-up photo of a young person with platinum blond hair.
      - a close-up photo of a young person with bleached hair.
    contrasts:
      - a close-up photo of a young person with golden blond hair.
      - a close-up photo of a young person with brown hair.
    requires: {Blond_Hair: true}
  Light_Brown_Hair:
    threshold: 0.0250
    prompts: [a close-up photo of a person with light brown hair., a close-up photo of a person with dark blond hair.]
    contrasts:
      - a close-up photo of a person with dark brown hair.
      - a close-up photo of a person with black hair.
      - a close-up photo of a person with light blond hair.
    requires: {Brown_Hair: true}
  Child:
    threshold: 0.0186
    prompts: [a close-up photo of a child., a close-up photo of a little boy., a close-up photo of a little girl.]
    contrasts: [a close-up photo of a young adult., a close-up photo of a man., a close-up photo of a woman.]
    requires: {Young: true, No_Beard: true}
  Teenager:
    threshold: 0.0179
    prompts: [a close-up photo of a teenager., a close-up photo of a teenage boy., a close-up photo of a teenage girl.]
    contrasts:
      - a close-up photo of a person in their thirties.
      - a close-up photo of a man.
      - a close-up photo of a woman.
    requires: {Young: true, No_Beard: true, Child: false}
  Twenties:
    threshold: 0.0129
    prompts: [a close-up photo of a man in his twenties., a close-up photo of a woman in her twenties.]
    contrasts:
      - a close-up photo of a man in his forties.
      - a close-up photo of a woman in her forties.
      - a close-up photo of a teenager.
      - a close-up photo of an elderly person.
    requires: {Young: true, Child: false, Teenager: false}
  Thirties:
    threshold: 0.0014
    prompts: [a close-up photo of a man in his thirties., a close-up photo of a woman in her thirties.]
    contrasts:
      - a close-up photo of a teenager.
      - a close-up photo of a 20 year old person.
      - a close-up photo of a 55 year old person.
      - a close-up photo of an elderly person.
    requires: {Young: true, Child: false, Teenager: false, Twenties: false}
  Middle_Aged:
    threshold: 0.0219
    prompts:
      - a close-up photo of a middle-aged man.
      - a close-up photo of a middle-aged woman.
      - a close-up photo of a 50 year old person.
    contrasts:
      - a close-up photo of a young man.
      - a close-up photo of a young woman.
      - a close-up photo of an elderly person.
    requires: {Young: false, Old_Age: false}
  Wrinkles:
    threshold: -0.0067
    prompts: [a close-up photo of a face with deep wrinkles., "a close-up photo of a weathered, lined face."]
    contrasts: [a close-up photo of a face with smooth skin., a close-up photo of a face.]
    requires: {Young: false}
  Fair_Skin:
    threshold: 0.0236
    prompts:
      - a close-up photo of a person with very fair, pale skin.
      - a close-up photo of a person with porcelain skin.
    contrasts: [a close-up photo of a person with tanned skin., a close-up photo of a person with olive skin.]
    requires: {Dark_Skin: false}
  Tanned_Skin:
    threshold: 0.0336
    prompts: [a close-up photo of a person with tanned skin., a close-up photo of a person with a bronze suntan.]
    contrasts:
      - a close-up photo of a person with pale skin.
      - a close-up photo of a person with dark skin.
      - a close-up photo of a Black person.
    requires: {Dark_Skin: false}
  Sweaty_Face:
    threshold: 0.0030
    prompts: [a close-up photo of a person with a sweaty face., "a close-up photo of a face with shiny, oily skin."]
    contrasts: ["a close-up photo of a face with dry, matte skin.", a close-up photo of a face.]
  South_Asian:
    threshold: 0.0258
    prompts: [a close-up photo of an Indian person., a close-up photo of a South Asian person.]
    contrasts:
      - a close-up photo of a white European person.
      - a close-up photo of a Black person.
      - a close-up photo of a Latino person.
      - a close-up photo of an East Asian person.
    requires: {Dark_Skin: false}
  European:
    threshold: 0.0377
    prompts: [a close-up photo of a white European person., a close-up photo of a Caucasian person.]
    contrasts:
      - a close-up photo of a Black person.
      - a close-up photo of a Latino person.
      - a close-up photo of an Indian person.
      - a close-up photo of an East Asian person.
    requires: {Dark_Skin: false, East_Asian: false}
  Round_Face:
    threshold: 0.0176
    prompts: [a close-up photo of a person with a round face., "a close-up photo of a person with full, round cheeks."]
    contrasts:
      - a close-up photo of a person with a long, narrow face.
      - a close-up photo of a person with an angular face.
  Long_Face:
    threshold: 0.0076
    prompts:
      - a close-up photo of a person with a long, narrow face.
      - a close-up photo of a person with an elongated face.
    contrasts: [a close-up photo of a person with a round face., a close-up photo of a person with a wide face.]
  Large_Eyes:
    threshold: 0.0019
    prompts:
      - a close-up photo of a person with big, round eyes.
      - a close-up photo of a person with large, wide-open eyes.
    contrasts: [a close-up photo of a person with small eyes., a close-up photo of a person with narrow eyes.]
    requires: {Eyeglasses: false}
  Small_Eyes:
    threshold: 0.0095
    prompts: [a close-up photo of a person with small eyes., "a close-up photo of a person with small, squinting eyes."]
    contrasts: [a close-up photo of a person with big eyes., a close-up photo of a person with wide-open eyes.]
    requires: {Eyeglasses: false}
  Single_Eyelids:
    threshold: 0.0064
    prompts:
      - a close-up photo of an East Asian person with monolid eyes.
      - a close-up photo of an East Asian person with narrow single-eyelid eyes.
    contrasts:
      - a close-up photo of an East Asian person with double eyelids.
      - a close-up photo of an East Asian person with big round eyes.
    requires: {East_Asian: true, Eyeglasses: false, Side_View: false}
  Double_Eyelids:
    threshold: 0.0003
    prompts:
      - a close-up photo of an East Asian person with double eyelids.
      - a close-up photo of an East Asian person with big round eyes.
    contrasts:
      - a close-up photo of an East Asian person with monolid eyes.
      - a close-up photo of an East Asian person with narrow single-eyelid eyes.
    requires: {East_Asian: true, Eyeglasses: false, Single_Eyelids: false}
  Blue_Eyes:
    threshold: 0.0073
    prompts: [a close-up photo of a person with blue eyes., a close-up photo of a person with light blue eyes.]
    contrasts:
      - a close-up photo of a person with brown eyes.
      - a close-up photo of a person with dark eyes.
      - a close-up photo of a person with green eyes.
    requires: {Eyeglasses: false}
  Dark_Eyes:
    threshold: 0.0186
    prompts: [a close-up photo of a person with dark brown eyes., a close-up photo of a person with black eyes.]
    contrasts: [a close-up photo of a person with blue eyes., a close-up photo of a person with green eyes.]
    requires: {Eyeglasses: false}
  Closed_Eyes:
    threshold: 0.0222
    prompts: [a close-up photo of a person with closed eyes., a close-up photo of a person with their eyes shut.]
    contrasts: [a close-up photo of a person with open eyes., a close-up photo of a person looking at the camera.]
    requires: {Eyeglasses: false}
  Red_Lipstick:
    threshold: 0.0091
    prompts: [a close-up photo of a woman with bright red lipstick., a close-up photo of a woman with deep red lips.]
    contrasts: [a close-up photo of a woman with pink lipstick., a close-up photo of a woman with nude lips.]
    requires: {Male: false}
  Smoky_Eyes:
    threshold: 0.0171
    prompts:
      - a close-up photo of a woman with dark smoky eye makeup.
      - a close-up photo of a woman with heavy black eyeliner.
    contrasts: [a close-up photo of a woman with natural makeup., a close-up photo of a woman with no makeup.]
    requires: {Male: false}
  Full_Beard:
    threshold: -0.0047
    prompts: [a close-up photo of a man with a full beard., "a close-up photo of a man with a thick, bushy beard."]
    contrasts:
      - a close-up photo of a man with stubble.
      - a close-up photo of a man with a goatee.
      - a close-up photo of a clean-shaven man.
    requires: {Male: true, No_Beard: false}
  Gray_Beard:
    threshold: 0.0090
    prompts: [a close-up photo of a man with a gray beard., a close-up photo of a man with a white beard.]
    contrasts: [a close-up photo of a man with a black beard., a close-up photo of a clean-shaven man with gray hair.]
    requires: {Male: true, No_Beard: false, Young: false}
  Laughing:
    threshold: 0.0013
    prompts: [a close-up photo of a person laughing., a close-up photo of a person laughing with a wide open mouth.]
    contrasts: [a close-up photo of a person smiling., a close-up photo of a person with a slight smile.]
    requires: {Smiling: true, Mouth_Slightly_Open: true}
  Toothy_Smile:
    threshold: 0.0055
    prompts:
      - a close-up photo of a person with a big smile showing teeth.
      - a close-up photo of a person grinning broadly.
    contrasts:
      - a close-up photo of a person smiling with closed lips.
      - a close-up photo of a person with a neutral expression.
    requires: {Smiling: true, Mouth_Slightly_Open: true}
  Closed_Lip_Smile:
    threshold: 0.0105
    prompts:
      - a close-up photo of a person smiling with closed lips.
      - a close-up photo of a person with a slight, gentle smile.
    contrasts:
      - a close-up photo of a person with a big smile showing teeth.
      - a close-up photo of a person with a serious expression.
    requires: {Smiling: true, Mouth_Slightly_Open: false}
  Angry:
    threshold: 0.0204
    prompts: [a close-up photo of an angry person., a close-up photo of a person scowling.]
    contrasts: [a close-up photo of a calm person., a close-up photo of a person with a neutral expression.]
    requires: {Smiling: false}
  Surprised:
    threshold: 0.0227
    prompts: [a close-up photo of a surprised person., a close-up photo of a person with raised eyebrows and wide eyes.]
    contrasts: [a close-up photo of a calm person., a close-up photo of a person with a neutral expression.]
    requires: {Smiling: false, Mouth_Slightly_Open: true}
  Frowning:
    threshold: 0.0246
    prompts: [a close-up photo of a person frowning., a close-up photo of a person with a furrowed brow.]
    contrasts: [a close-up photo of a calm person., a close-up photo of a person with a relaxed face.]
    requires: {Smiling: false}
  Stern:
    threshold: 0.0120
    prompts:
      - a close-up photo of a person with a stern, serious expression.
      - a close-up photo of a person with a cold, hard stare.
    contrasts:
      - a close-up photo of a person with a friendly expression.
      - a close-up photo of a person with a soft, relaxed expression.
    requires: {Smiling: false, Mouth_Slightly_Open: false}
  Talking:
    threshold: 0.0171
    prompts: [a close-up photo of a person talking., a close-up photo of a person speaking with an open mouth.]
    contrasts: [a close-up photo of a person smiling., a close-up photo of a person with a closed mouth.]
    requires: {Smiling: false, Mouth_Slightly_Open: true}
  Shouting:
    threshold: 0.0231
    prompts: [a close-up photo of a person shouting., a close-up photo of a person singing with a wide open mouth.]
    contrasts: [a close-up photo of a person smiling., a close-up photo of a person talking.]
    requires: {Mouth_Slightly_Open: true, Laughing: false}
  Frontal_View:
    threshold: 0.0020
    prompts:
      - a close-up photo of a face looking straight at the camera.
      - a close-up photo of a symmetric frontal face, as in a passport photo.
    contrasts: [a close-up photo of a face turned to the side., a close-up photo of a face in three-quarter view.]
    requires: {Side_View: false}
  Looking_Down:
    threshold: 0.0158
    prompts:
      - a close-up photo of a person looking down.
      - a close-up photo of a person with a lowered head and downcast eyes.
    contrasts: [a close-up photo of a person looking at the camera., a close-up photo of a person looking to the side.]
    requires: {Mouth_Slightly_Open: false}
  Looking_Up:
    threshold: 0.0101
    prompts:
      - a close-up photo of a person looking up.
      - a close-up photo of a person with a raised chin, gazing upwards.
    contrasts: [a close-up photo of a person looking at the camera., a close-up photo of a person looking to the side.]
  Sunglasses:
    threshold: 0.0421
    prompts: [a close-up photo of a person wearing sunglasses., a close-up photo of a person wearing dark glasses.]
    contrasts: [a close-up photo of a person wearing clear eyeglasses., a close-up photo of a person.]
    requires: {Eyeglasses: true}
  Thick_Framed_Glasses:
    threshold: 0.0116
    prompts:
      - a close-up photo of a person wearing thick black-framed glasses.
      - a close-up photo of a person wearing horn-rimmed glasses.
    contrasts:
      - a close-up photo of a person wearing thin wire-framed glasses.
      - a close-up photo of a person wearing sunglasses.
    requires: {Eyeglasses: true, Sunglasses: false}
  Thin_Framed_Glasses:
    threshold: 0.0043
    prompts:
      - a close-up photo of a person wearing thin wire-framed glasses.
      - a close-up photo of a person wearing rimless glasses.
    contrasts:
      - a close-up photo of a person wearing thick black-framed glasses.
      - a close-up photo of a person wearing sunglasses.
    requires: {Eyeglasses: true, Sunglasses: false, Thick_Framed_Glasses: false}
  Baseball_Cap:
    threshold: 0.0363
    prompts: [a close-up photo of a person wearing a baseball cap., a close-up photo of a person wearing a peaked cap.]
    contrasts:
      - a close-up photo of a person wearing a beanie.
      - a close-up photo of a person wearing a fedora.
      - a close-up photo of a person.
    requires: {Wearing_Hat: true}
  Beanie:
    threshold: 0.0069
    prompts: [a close-up photo of a person wearing a beanie., a close-up photo of a person wearing a knitted hat.]
    contrasts:
      - a close-up photo of a person wearing a baseball cap.
      - a close-up photo of a person wearing a fedora.
      - a close-up photo of a person.
    requires: {Wearing_Hat: true}
  Brimmed_Hat:
    threshold: 0.0205
    prompts:
      - a close-up photo of a person wearing a fedora.
      - a close-up photo of a person wearing a wide-brimmed hat.
      - a close-up photo of a person wearing a cowboy hat.
    contrasts:
      - a close-up photo of a person wearing a baseball cap.
      - a close-up photo of a person wearing a beanie.
      - a close-up photo of a person.
    requires: {Wearing_Hat: true}
  Headband:
    threshold: 0.0329
    prompts: [a close-up photo of a person wearing a headband., a close-up photo of a person wearing a hair band.]
    contrasts: [a close-up photo of a person wearing a hat., a close-up photo of a person.]
  Shirt_Collar:
    threshold: 0.0124
    prompts: [a close-up photo of a person in a collared shirt., a close-up photo of a person with a shirt collar.]
    contrasts: [a close-up photo of a person in a T-shirt., a close-up photo of a person with a bare neck.]
    requires: {Male: true}
  Suit:
    threshold: 0.0263
    prompts: [a close-up photo of a person in a suit., a close-up photo of a person in a suit jacket and tie.]
    contrasts: [a close-up photo of a person in a T-shirt., a close-up photo of a person in casual clothes.]
    requires: {Male: true}
  Bare_Shoulders:
    threshold: 0.0174
    prompts:
      - a close-up photo of a woman with bare shoulders.
      - a close-up photo of a woman with a bare neck and shoulders.
    contrasts: [a close-up photo of a woman in a jacket., a close-up photo of a woman in a shirt.]
    requires: {Male: false}
  Sportswear:
    threshold: 0.0246
    prompts: [a close-up photo of an athlete in a sports jersey., a close-up photo of a person in sportswear.]
    contrasts: [a close-up photo of a person in a suit., a close-up photo of a person in casual clothes.]
  Outdoors:
    threshold: 0.0077
    prompts: [a close-up photo of a person outdoors in daylight., a close-up photo of a person outside in the sun.]
    contrasts: [a close-up photo of a person indoors., a close-up photo of a person in a studio.]
  Dim_Light:
    threshold: -0.0091
    prompts: ["a dark, dimly lit photo of a face.", a portrait with deep shadows.]
    contrasts: ["a bright, evenly lit photo of a face.", a well lit portrait.]
  Warm_Light:
    threshold: 0.0153
    prompts: ["a photo of a face in warm, golden light.", a portrait with an orange tint.]
    contrasts: [a photo of a face in neutral light., "a portrait with a cool, blue tint."]
  White_Background:
    threshold: 0.0241
    prompts: [a close-up photo of a person in front of a plain white background.]
    contrasts:
      - a close-up photo of a person in front of a plain black background.
      - a close-up photo of a person in front of a plain gray background.
      - a close-up photo of a person in front of a plain blue background.
      - a close-up photo of a person in front of a plain red background.
      - a close-up photo of a person in front of a plain green background.
      - a close-up photo of a person in front of a plain yellow background.
      - a close-up photo of a person in front of a plain pink background.
  Black_Background:
    threshold: 0.0093
    prompts: [a close-up photo of a person in front of a plain black background.]
    contrasts:
      - a close-up photo of a person in front of a plain white background.
      - a close-up photo of a person in front of a plain gray background.
      - a close-up photo of a person in front of a plain blue background.
      - a close-up photo of a person in front of a plain red background.
      - a close-up photo of a person in front of a plain green background.
      - a close-up photo of a person in front of a plain yellow background.
      - a close-up photo of a person in front of a plain pink background.
  Gray_Background:
    threshold: 0.0215
    prompts: [a close-up photo of a person in front of a plain gray background.]
    contrasts:
      - a close-up photo of a person in front of a plain white background.
      - a close-up photo of a person in front of a plain black background.
      - a close-up photo of a person in front of a plain blue background.
      - a close-up photo of a person in front of a plain red background.
      - a close-up photo of a person in front of a plain green background.
      - a close-up photo of a person in front of a plain yellow background.
      - a close-up photo of a person in front of a plain pink background.
  Blue_Background:
    threshold: 0.0149
    prompts: [a close-up photo of a person in front of a plain blue background.]
    contrasts:
      - a close-up photo of a person in front of a plain white background.
      - a close-up photo of a person in front of a plain black background.
      - a close-up photo of a person in front of a plain gray background.
      - a close-up photo of a person in front of a plain red background.
      - a close-up photo of a person in front of a plain green background.
      - a close-up photo of a person in front of a plain yellow background.
      - a close-up photo of a person in front of a plain pink background.
  Red_Background:
    threshold: 0.0159
    prompts: [a close-up photo of a person in front of a plain red background.]
    contrasts:
      - a close-up photo of a person in front of a plain white background.
      - a close-up photo of a person in front of a plain black background.
      - a close-up photo of a person in front of a plain gray background.
      - a close-up photo of a person in front of a plain blue background.
      - a close-up photo of a person in front of a plain green background.
      - a close-up photo of a person in front of a plain yellow background.
      - a close-up photo of a person in front of a plain pink background.
  Green_Background:
    threshold: 0.0199
    prompts: [a close-up photo of a person in front of a plain green background.]
    contrasts:
      - a close-up photo of a person in front of a plain white background.
      - a close-up photo of a person in front of a plain black background.
      - a close-up photo of a person in front of a plain gray background.
      - a close-up photo of a person in front of a plain blue background.
      - a close-up photo of a person in front of a plain red background.
      - a close-up photo of a person in front of a plain yellow background.
      - a close-up photo of a person in front of a plain pink background.
  Yellow_Background:
    threshold: 0.0149
    prompts: [a close-up photo of a person in front of a plain yellow background.]
    contrasts:
      - a close-up photo of a person in front of a plain white background.
      - a close-up photo of a person in front of a plain black background.
      - a close-up photo of a person in front of a plain gray background.
      - a close-up photo of a person in front of a plain blue background.
      - a close-up photo of a person in front of a plain red background.
      - a close-up photo of a person in front of a plain green background.
      - a close-up photo of a person in front of a plain pink background.
