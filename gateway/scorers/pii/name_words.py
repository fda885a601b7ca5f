"""Word lists that tell a name from other capitalised words. All are in lower case."""

from gateway.scorers.pii.context import words

GIVEN = words(
    """aaron abdul abigail adam aditya adrian agnieszka ahmad ahmed aisha alan albert alejandro
    alessandro alex alexander alexandra ali alice alicia amanda amelia amina amir amit amy ana
    ananya anders andre andrea andreas andrew angela anita ann anna anne anthony antonio arjun
    arthur ashley astrid barbara ben benjamin beth betty bob brandon brenda brian bruce bruno camila
    carl carla carlos carmen carol caroline catherine charles charlotte chen chloe chris christian
    christina christine christopher claire clara claudia cynthia dan dana daniel daniela dave david
    deborah deepak dennis diana diane diego dmitri donald donna dorothy douglas dylan eduardo edward
    elena eli elijah elizabeth ella ellen emeka emily emma eric erik erin ethan eva evelyn fatima
    felix fernando fiona francesca francisco frank gabriel gabriela gary george giovanni giulia
    grace greg gregory hana hannah hans harry hassan heather helen henry hiroshi hugo ian ibrahim
    igor ines ingrid irene isaac isabel isabella ivan jack jacob james jamie jan jane janet jason
    javier jean jeff jeffrey jennifer jeremy jessica jill jim joan joao joe johan john jonas
    jonathan jordan jorge jose josé joseph joshua joyce juan judith julia julian julie justin karen
    karl kate katherine kathleen katie keith kelly kenji kenneth kevin kim kimberly kwame kyle lars
    laura lauren layla leah leila lena leo leon liam lily linda lisa lucas lucia lucy luis luca
    lukas luke manuel marco marcus margaret maria maría marie mario mark marta martha martin mary
    mateo matt matthew maya megan mei melissa mia michael michelle miguel mike min mira mohamed
    mohammed monica muhammad nadia nancy natalia natalie nathan neha nicholas nick nicole nina noah
    nora olga oliver olivia omar oscar pablo pamela patricia patrick paul paula pedro peter philip
    pierre piotr priya rachel rafael rahul raj rajesh ravi raymond rebecca ricardo richard robert
    roberto roger ronald rosa ruth ryan sam samantha samuel sandra sanjay sara sarah scott sean
    sebastian sergei sharon simon sofia sophia sophie stefan stephanie stephen steve steven susan
    sven tanya tariq teresa thomas tim timothy tina tom tomas tony tyler valentina vanessa victor
    victoria vikram vincent walter wei william yasmin yuki yusuf zainab zoe"""
)
"""Common given names from many countries."""

SURNAMES = words(
    """adams allen anderson bailey bennett campbell carter chan chen clark clarke cohen collins
    cooper costa cruz davies davis diaz dubois edwards evans ferrari fischer flores garcia gupta
    harris hughes jackson johnson jones kaur kelly khan kim kumar lee lewis li liu martin meyer
    miller mitchell moore morales morgan morris müller murphy nelson nguyen novak okafor ortiz
    parker patel phillips reyes rivera roberts robinson rossi santos sato schmidt schneider shah
    sharma silva singh smith stewart suzuki tanaka taylor thompson torres tran turner wang watson
    weber williams wilson wong wright wu yang zhang"""
)
"""Common family names from many countries."""

ORDINARY = words(
    """amber angel april archer art august autumn baker ball banks barber bath bear bell berry best
    bill bird bishop black block blue bond book booth born brand bridge bridges bright brook brooks
    brown buck bud burns bush butler can candy cash castle chance chase cherry child china chip
    christian church clay cliff close cook cross crystal daily dale dawn day dean deep drew duke
    early earl east england english eve fair faith farmer field fields fine fish fisher flower
    flowers ford forest foster fox france frank free french frost gates gene georgia german glass
    gold golden good grace grant gray green grey guy hall hand hardy hazel head heath her hill
    holiday holly home honey hood hope house hunt hunter india iris ivy jack jade jan jordan joy
    judge july jun june just key king knight lake lamb lane large law light lily link little lock
    london long lord love low major man mar march mark marsh mason master max may mercy miles mills
    min moon more morning new night noble north olive page paris park parks pat patience pearl penny
    person pierce pope porter post power powers price prince queen rain ray read reed rice rich ring
    river rivers rob rock rod roman rose ruby rush rust sage sales sandy say see sharp short silver
    sky small smart snow son song spring star steel stone storm street strong sue summer sun sunday
    sweet swift tan violet wade walker wall ward washington waters way weeks wells west white will
    win winter wise wolf wood woods york young"""
)
"""Names that are also everyday words or well-known places."""

NOT_NAMES = words(
    """the and or but if in on at to of for from with by as is was are it its we you your our my me
    this that there here all any everyone everybody please regards sincerely cheers thanks thank who
    what when how why not no yes none null nil undefined unknown anonymous redacted true false
    string str text varchar char int integer number required optional object value type field
    example test sample placeholder todo tbd name names first last full surname given middle
    firstname lastname email phone address date birth dob id age title description status role city
    country gender user username customer client patient employee applicant recipient sender author
    owner admin administrator manager director officer president assistant agent bot ai madam team
    staff support service services department sales hr inc llc ltd limited gmbh corp corporation
    company co group holdings bank university college school hospital clinic institute foundation
    center centre store shop cafe hotel server database system app api cloud pro plus premium basic
    standard edition plan project product item order account report model tool kit set world details
    information info data monday tuesday wednesday thursday friday saturday sunday january february
    september october november december avenue road boulevard
    office commission ministry agency committee council press"""
)
"""Words that end a name or stand in for one: grammar, labels, types, roles and organisations."""
